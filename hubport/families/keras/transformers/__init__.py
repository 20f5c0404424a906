"""The variables of any of transformers' TensorFlow classes become its PyTorch twin's tensors."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np

from hubport.sdk import (
    TENSORFLOW,
    Conversion,
    Draft,
    Family,
    Reference,
    Target,
    Tensor,
    unexplained,
)
from hubport.sdk.keras import NOT_IN_TENSORFLOW, KerasCheckpoint, KerasRequest
from hubport.sdk.rules import Rule, Rules, drop, duplicate, fill, move, summarised
from hubport.sdk.transformers import classes, heads
from hubport.sdk.transformers.classes import Skeleton
from hubport.sdk.transformers.files import (
    adopt_companions,
    adopt_config,
    record_config,
    reference_request,
)
from hubport.sdk.transformers.generation import keep_generation

from . import own_models, towers
from .names import find_key, layout, spellings
from .quirks import Quirks, quirks_of
from .tokenizer import keep_version_4_inputs

_BATCH_COUNTER = "num_batches_tracked"
_COMPUTED = "a constant that PyTorch computes"


def _plan(checkpoint: KerasCheckpoint, draft: Draft) -> Conversion:
    config = _adopt_config(checkpoint, draft)
    quirks = quirks_of(model_type := draft.settings["model_type"])
    draft.settings.record("architecture", **quirks.settings)
    variables = checkpoint.weights
    matched = partial(_Match, quirks=quirks, draft=draft)
    hinted = _class_in_scope(variables, model_type)
    if part := checkpoint.part:
        towers.fit_config(checkpoint, draft, hinted)
    if own_models.may_be_foreign(checkpoint):
        known = classes.family_classes(model_type)
        bare = min(known, key=lambda each: each.auto_class != "AutoModel")
        if not matched(variables, classes.skeleton_of(draft, bare.name)).variable_of:
            raise own_models.foreign(checkpoint)
    chosen = classes.choose_class(
        draft, lambda other: matched(variables, other).misfits, hinted=hinted, is_part=bool(part)
    )
    match = matched(variables, skeleton := classes.skeleton_of(draft, chosen.name))
    rules: list[Rule | Rules] = [checkpoint.leftovers, *match.rules()]
    rules += classes.other_heads(
        draft,
        chosen,
        match.unexpected_keys,
        lambda names, other: matched(names, other).unexpected_keys,
    )
    rules += [
        drop(escape(variable), because=classes.IGNORED)
        for variable in match.unexpected_keys
        if any(map(skeleton.ignores, spellings(variable, quirks)))
    ]
    unknown = unexplained(match.unexpected_keys, rules)
    encoder = [v for key, v in match.variable_of.items() if heads.is_in_base_model(key, skeleton)]
    own_models.refuse_own_head(checkpoint, draft, encoder, match.variable_of.values())
    head = sorted(set(match.variable_of.values()) - set(encoder))
    is_h5 = isinstance(checkpoint.files, dict)  # whose top layers show it, as above
    if head and not (is_h5 or hinted == chosen.name or _class_in_scope(head, model_type)):
        draft.unproved.append(
            f"that the model uses {summarised(head)} as a {chosen.name} does: their names do not "
            "show that transformers made them, and a head of one's own may read other states"
        )
    apart = checkpoint.filed_apart(unknown, encoder)
    rules += heads.unknown_heads(draft, chosen, skeleton, match.variable_of, apart)
    absent = classes.absent_modules(draft, chosen, skeleton, match.missing)
    classes.refuse_missing(draft, chosen, match.missing, absent)

    if tokenizer := adopt_companions(draft, ran_in_version_4=True):
        keep_version_4_inputs(draft, tokenizer, skeleton)
    elif draft.recipe.wants_tokenizer and "vocab_size" in draft.settings:
        draft.notes.append("No tokenizer came with the checkpoint; --tokenizer names one.")
    if skeleton.generates:
        _warn_of_ignored_settings(draft, keep_generation(draft, quirks.generation))
    common = reference_request(draft, config, chosen.name, absent, tokenizer)
    request: KerasRequest = {
        **common,
        "weights": checkpoint.files,
        "part": part.path if part else (),
        "is_wrapped": checkpoint.is_wrapped,
    }
    return draft.finish(
        origin=f"TensorFlow TF{chosen.name}",
        task=chosen.task,
        tensors=checkpoint.tensors,
        rules=rules,
        target=Target(chosen.auto_class, absent_modules=absent),
        reference=Reference(TENSORFLOW, "hubport.reference.workers.keras.pretrained", request),
    )


def _adopt_config(checkpoint: KerasCheckpoint, draft: Draft) -> Path:
    if config := towers.config_of_part(checkpoint, draft):
        record_config(draft, config, "checkpoint")
        return config
    if own_models.may_be_foreign(checkpoint) and not (
        checkpoint.path.name.startswith("tf_model") or draft.companions.find_all("config.json")
    ):
        raise own_models.foreign(checkpoint)
    return adopt_config(draft, draft.companions.checkpoint)


class _Match:
    """The variables against the tensors of one class."""

    def __init__(
        self, variables: Collection[str], skeleton: Skeleton, quirks: Quirks, draft: Draft
    ) -> None:
        self._skeleton, self._quirks = skeleton, quirks
        self.variable_of: dict[str, str] = {}
        self._left_out: list[Rule] = []
        self.unexpected_keys: list[str] = []
        for variable in variables:
            self._place(variable)
        self._follow_ties()
        optional = set(skeleton.tied)
        if quirks.has_own_output_layer and draft.settings.get("tie_word_embeddings") is False:
            optional.discard(classes.OUTPUT_LAYER)  # transformers 5 would tie T5's all the same
        self.missing = [
            key
            for key in skeleton.shapes
            if not (key in self.variable_of or key in optional or key.endswith(_BATCH_COUNTER))
        ]
        self.misfits = len(self.missing) + len(self.unexpected_keys)

    def rules(self) -> Iterator[Rule]:
        yield from self._left_out
        for key, shape in self._skeleton.shapes.items():
            if variable := self.variable_of.get(key):
                yield move(variable, key, layout(variable, shape, self._quirks), shape=shape)
            elif key.endswith(_BATCH_COUNTER):
                zero = Tensor.of(np.zeros(shape, np.int64))
                yield fill(key, zero, because="zero: Keras counts no batches")

    def _place(self, variable: str) -> None:
        skeleton = self._skeleton
        if key := find_key(variable, skeleton.shapes, skeleton.prefix, self._quirks):
            if (first := self.variable_of.setdefault(key, variable)) != variable:
                self._left_out.append(duplicate(variable, of=first))
        elif find_key(variable, skeleton.computed, skeleton.prefix, self._quirks):
            self._left_out.append(drop(escape(variable), because=_COMPUTED))
        elif unused := [glob for glob in self._quirks.unused if fnmatchcase(variable, glob)]:
            self._left_out.append(drop(unused[0], because=self._quirks.unused[unused[0]]))
        else:
            self.unexpected_keys.append(variable)

    def _follow_ties(self) -> None:
        """Keras has one variable for tensors that PyTorch can tie, under any of their names."""
        found, tied = self.variable_of, self._skeleton.tied
        for copy, original in tied.items():
            if copy in found and original not in found:
                found[original] = found.pop(copy)
        for copy, original in self._skeleton.tieable.items():
            is_own = copy == classes.OUTPUT_LAYER and self._quirks.has_own_output_layer
            if original in found and not (is_own or copy in tied):
                found.setdefault(copy, found[original])


def _warn_of_ignored_settings(draft: Draft, generation: Mapping[str, Any]) -> None:
    for key, off in NOT_IN_TENSORFLOW.items():
        if generation.get(key) not in (None, off):
            draft.warnings.append(
                f"The source states {key}={generation[key]}, which TensorFlow's generate ignored "
                f"and PyTorch's obeys. Pass {key}={off} to generate as TensorFlow did."
            )


def _class_in_scope(variables: Collection[str], model_type: str) -> str | None:
    """Keras names a model after its class: `tf_bert_for_masked_lm_1`."""
    names = {f"tf{each.name.lower()}": each.name for each in classes.family_classes(model_type)}
    scopes = (re.sub(r"_\d+$|_", "", scope) for name in variables for scope in name.split("/"))
    # Variables that it shares with another model may bear that one's name.
    counts = Counter(names[scope] for scope in scopes if scope in names)
    return max(counts, key=counts.__getitem__, default=None)


FAMILY = Family(
    name="transformers",
    reads=KerasCheckpoint,
    matches=lambda checkpoint: True,
    plan=_plan,
    takes="transformers' TF classes, as tf_model.h5, SavedModel or object checkpoint",
    becomes="the PyTorch twin",
    reference="the TF class in transformers 4.57",
    page="keras.md",
)
