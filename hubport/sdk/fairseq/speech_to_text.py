"""What the models of fairseq's speech_to_text task share: its config.yaml, and the text side."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, Self

import yaml

from hubport.bounded_yaml import BoundedLoader
from hubport.conversion.draft import Conversion, Draft
from hubport.conversion.text_files import Text
from hubport.errors import SourceError
from hubport.mapping.rules import Move, Rules
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import Runtime
from hubport.reference.workers.wire import SpeechToTextRequest
from hubport.sdk.fairseq import stack
from hubport.sdk.fairseq.generation import BEAM_SEARCH, write_generation_config
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.fairseq.vocabulary import Vocabulary, read_vocabulary
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import EOS, Dictionary
from hubport.tokenization.text import read_text
from hubport.tokenization.vocabulary import Framing

TASK = "automatic-speech-recognition"
SPECIAL_IDS = {
    "bos_token_id": Dictionary.bos,
    "pad_token_id": Dictionary.pad,
    "eos_token_id": Dictionary.eos,
}
_TAG = re.compile(r"<lang:(.+)>")
_INEXPRESSIBLE = {
    "prepend_bos_and_append_tgt_lang_tag": "ends a text in its language's tag",
    "eos_token": "ends a text in another symbol",
    "speaker_set_filename": "tells the model who speaks",
}


@dataclass(frozen=True)
class SpeechToText:
    """The steps of a plan, in the order in which a family takes them."""

    checkpoint: FairseqCheckpoint
    draft: Draft
    path: Path | None
    data: Mapping[str, Any]
    """The content of config.yaml, which says how audio and text are prepared."""

    @classmethod
    def of(
        cls, checkpoint: FairseqCheckpoint, draft: Draft, usual: Mapping[str, Any], meaning: str
    ) -> Self:
        """Without a config.yaml, it is taken to hold what is `usual`, which has this `meaning`."""
        draft.refuse_part()
        draft.choose_task([TASK], "a speech-to-text model cannot become")
        stack.check_options(checkpoint, draft)
        own = _globs(checkpoint.task.get("config_yaml"))
        if (path := draft.companions.find(*own, "config.yaml", "config*.yaml")) is None:
            doubt = f"that {meaning}, and that no tag starts a text: config.yaml is missing"
            draft.hint("data_config", usual, doubt)
            return cls(checkpoint, draft, None, usual)
        data = _read_yaml(draft.depend_on(path, Text.TABLE))
        for option, effect in _INEXPRESSIBLE.items():
            if data.get(option):
                draft.refusals.add(f"{option} in {path.name} {effect}, as transformers cannot")
        sections = {
            name: {**options, "_name": options.get(name)}
            for name, key in (("bpe", "bpe_tokenizer"), ("tokenizer", "pre_tokenizer"))
            if isinstance(options := data.get(key, {}), dict)
        }
        checkpoint = replace(checkpoint, sections={**checkpoint.sections, **sections})
        return cls(checkpoint, draft, path, data)

    @property
    def decoder(self) -> Stack:
        return Stack(self.checkpoint, "decoder")

    def table(self, key: str) -> Mapping[str, Any]:
        """A section of config.yaml."""
        section = self.data.get(key) or {}
        if not isinstance(section, dict):
            raise SourceError(f"{key} in config.yaml holds no keys and values")
        return section

    def plan_text(self) -> Vocabulary:
        """Add the tokenizer and the generation config to the draft."""
        draft, decoder = self.draft, self.decoder
        vocabulary, forced = Vocabulary(decoder.rows), None
        if draft.recipe.wants_tokenizer:
            vocabulary, forced = self._plan_tokenizer()
        elif self.data.get("prepend_tgt_lang_tag"):
            draft.warnings.append(
                "An output must start with its language's tag, which only the dictionary has: "
                "give generate its id as forced_bos_token_id."
            )
        draft.settings.record(
            "architecture",
            **SPECIAL_IDS,
            is_encoder_decoder=True,
            decoder_start_token_id=Dictionary.eos,
        )
        write_generation_config(
            draft,
            positions=decoder.max_length,
            closing=Dictionary.eos,
            unbarred=range(vocabulary.rows, vocabulary.size),
            decoder_start_token_id=Dictionary.eos,
            forced_bos_token_id=forced,
            **BEAM_SEARCH,
        )
        return vocabulary

    def finish(
        self,
        name: str,
        vocabulary: Vocabulary,
        rules: Rules,
        roles: list[Move],
        reference: tuple[Runtime, str],
        *,
        masks_padding: bool = True,
    ) -> Conversion:
        request: SpeechToTextRequest = {
            "checkpoint": self.checkpoint.path,
            "data_config": self.path,
            "text": vocabulary.request,
            "texts": [[text] for text in probes.TEXTS],
            "masks_padding": masks_padding,
        }
        return self.draft.finish(
            origin=f"fairseq {name}",
            task=TASK,
            tensors=self.checkpoint.tensors,
            rules=[rules, stack.LEFTOVERS],
            roles=roles,
            target=Target("AutoModelForSpeechSeq2Seq", vocabulary.aliases),
            reference=Reference(*reference, request, from_disk="mapped", is_float64=True),
        )

    def _plan_tokenizer(self) -> tuple[Vocabulary, int | None]:
        """Also returns the id of the tag that an output starts with, if it has one."""
        draft, own = self.draft, _globs(self.data.get("vocab_filename"))
        what = str(self.data.get("vocab_filename", "the dictionary"))
        path = draft.companions.require(*own, "dict.txt", "spm*.txt", "*dict*.txt", what=what)
        tags = tuple(filter(_TAG.fullmatch, Dictionary.read(path).symbols))
        before = (self._choose_tag(tags),) if self.data.get("prepend_tgt_lang_tag") else ()
        vocabulary, tokenizer = read_vocabulary(
            self.checkpoint,
            draft,
            path,
            rows=self.decoder.rows,
            added=(),
            max_length=self.decoder.max_length,
            framing=Framing(before=before, after=(EOS,), between=(EOS,), tags=tags),
        )
        draft.files.update(tokenizer.files)
        draft.notes.extend(tokenizer.notes)
        return vocabulary, vocabulary.symbols.index(before[0]) if before else None

    def _choose_tag(self, tags: tuple[str, ...]) -> str:
        settings, stated = self.draft.settings, self.table("hub").get("tgt_lang")
        languages = [_TAG.sub(r"\1", tag) for tag in tags]
        if only := stated or (languages[0] if len(languages) == 1 else None):
            settings.record("checkpoint", target_lang=only)
        elif "target_lang" in settings:
            settings.record("assumed", target_lang="")
        if (language := settings.get("target_lang")) not in languages:
            problem = f"has no language {language}" if language else "writes several languages"
            raise SourceError(
                f"the model {problem}, and an output starts with the tag of one",
                hint=f"--set target_lang takes {', '.join(languages)}",
            )
        if language != only:
            doubt = f"that the model was trained to write {language}, as the user gave it"
            self.draft.hint("target_lang", language, doubt)
        self.draft.notes.append(
            f"The model writes {language}. For another language, give generate the id of its tag "
            "as forced_bos_token_id, or convert with --set target_lang."
        )
        return f"<lang:{language}>"


def _globs(recorded: object) -> list[str]:
    """For the file of this name. Its folder is one of the training machine."""
    name = PurePath(str(recorded or "")).name.strip(".")
    return [glob.escape(name)] if name else []


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        data = yaml.load(read_text(path), BoundedLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SourceError(f"{path.name} is no valid YAML: {error}") from error
    if not isinstance(data, dict):
        raise SourceError(f"{path.name} holds no keys and values")
    return data
