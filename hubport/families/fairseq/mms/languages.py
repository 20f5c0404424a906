"""The languages of a multilingual recogniser: each has its adapters, head and dictionary.

fairseq's inference copies those of one language over the model's own. transformers does the same
in `load_adapter`, from a file for each language, and its tokenizer in `set_target_lang`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from hubport.sdk import Draft, SourceError, Tensor, json_bytes
from hubport.sdk.fairseq import FairseqCheckpoint, ctc
from hubport.sdk.fairseq.speech import FEATURES
from hubport.sdk.fairseq.speech_checkpoint import WRAPPED
from hubport.sdk.rules import Move, linear, repeat, resolve_roles, summarised, under

from .adapters import ADAPTER, WIDTH, Adapters

USUAL = "eng"
NAMES_SHOWN = 12


@dataclass(frozen=True)
class Language:
    tensors: Mapping[str, Tensor]
    task_state: object

    @classmethod
    def of(cls, name: object, saved: Any) -> Self:
        if not (isinstance(name, str) and re.fullmatch(r"[\w-]{1,100}", name, re.ASCII)):
            raise SourceError(f"the language {name!r:.100} cannot be part of a file's name")
        tensors = saved.get("model") if isinstance(saved, dict) else None
        is_named = isinstance(tensors, dict) and all(isinstance(key, str) for key in tensors)
        if not (tensors and is_named and all(isinstance(t, Tensor) for t in tensors.values())):
            raise SourceError(f"the adapter of {name} holds no state dict as its `model`")
        return cls(tensors, saved.get("task_state"))

    @property
    def outputs(self) -> int:
        """Those of its head, or 0 if it has none, which its plan then refuses."""
        bias = self.tensors.get(f"{ctc.HEAD}.bias")
        return bias.size if bias else 0


@dataclass(frozen=True)
class Languages:
    first: str
    """The one that the model has when it is loaded."""
    chosen: Mapping[str, Language]
    can_switch: bool

    @classmethod
    def of(cls, checkpoint: FairseqCheckpoint, draft: Draft) -> Self | None:
        saved, part = checkpoint.saved.get("adapter"), draft.recipe.part
        if not (saved and isinstance(saved, dict)):
            return None
        # A model without a head cannot load the files, which hold one.
        if (part and part not in saved) or (not part and draft.recipe.task == FEATURES):
            names = ", ".join(map(str, list(saved)[:NAMES_SHOWN]))
            raise SourceError(
                f"the checkpoint has no language {part!r}"
                if part
                else f"{FEATURES} takes one language",
                hint=f"choose one of its {len(saved):,} with --part, such as {names}",
            )
        if not part and checkpoint.model.get("blank_weight"):
            raise SourceError(
                "blank_weight would have to be added to the head of each language",
                hint="convert one language at a time, with --part",
            )
        chosen = {name: Language.of(name, saved[name]) for name in ([part] if part else saved)}
        first = USUAL if USUAL in chosen else next(iter(chosen))
        draft.request |= {"language": first, "can_switch": not part}
        draft.notes.append(
            f"The model has the adapters and the head of {first}. As in fairseq's inference, they "
            "replace those that the checkpoint holds for no language."
        )
        return cls(first, chosen, can_switch=not part)

    def applied_to(self, checkpoint: FairseqCheckpoint) -> FairseqCheckpoint:
        own = self.chosen[self.first]
        return replace(checkpoint, tensors={**checkpoint.tensors, **own.tensors})

    def plan_files(self, adapters: Adapters, draft: Draft) -> None:
        if not self.can_switch:
            return
        roles = repeat(len(adapters.layers), "layer.{n}", "wav2vec2.encoder.layers.{n}", ADAPTER)
        moves = [role for role in roles if isinstance(role, Move)]
        rules = resolve_roles(under(WRAPPED, "", adapters.rules()), moves, draft.refusals)
        rules += linear(ctc.HEAD, "lm_head", WIDTH, "vocab_size")
        needed = {name for rule in rules if isinstance(rule, Move) for name in rule.sources}
        for name, language in self.chosen.items():
            if odd := needed ^ language.tensors.keys():
                raise SourceError(
                    f"transformers switches exactly the adapters and the head, and {name} lacks "
                    f"or also has {summarised(sorted(odd))}",
                    hint=f"convert one language at a time, as with --part {name}",
                )
            sizes = {**draft.settings, "vocab_size": language.outputs}
            draft.add_weights(f"adapter.{name}.safetensors", language.tensors, rules, sizes)

    def plan_tokenizer(self, checkpoint: FairseqCheckpoint, draft: Draft) -> None:
        config = ctc.tokenizer_config(checkpoint)
        vocabularies = {name: self._vocabulary(name) for name in self.chosen}
        if self.can_switch:
            config["target_lang"] = self.first
        draft.files["tokenizer_config.json"] = json_bytes(config)
        draft.files["vocab.json"] = json_bytes(
            vocabularies if self.can_switch else vocabularies[self.first]
        )

    def _vocabulary(self, name: str) -> dict[str, int]:
        language = self.chosen[name]
        if (dictionary := ctc.pickled_dictionary(language.task_state)) is None:
            raise SourceError(f"the language {name} has no dictionary", hint=ctc.WITHOUT_TOKENIZER)
        try:
            return ctc.vocabulary_of(dictionary, language.outputs)
        except SourceError as fault:
            raise SourceError(f"for {name}, {fault.message}", hint=ctc.WITHOUT_TOKENIZER) from fault
