"""transformers 4 had most classes in TensorFlow and Flax too, named after their PyTorch twins."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

import numpy as np

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.family import Screen
from hubport.formats.tensor import Tensor
from hubport.mapping.operations import Operation, permute, reshape, unchanged
from hubport.mapping.rules import Rule, drop, duplicate, fill, move
from hubport.sdk.transformers import classes
from hubport.sdk.transformers.classes import ModelClass, Skeleton
from hubport.sdk.transformers.files import adopt_companions
from hubport.sdk.transformers.generation import keep_generation
from hubport.sdk.transformers.version_4_inputs import keep_version_4_inputs

WEIGHT_NORM = {
    r"weight_g$": "parametrizations.weight.original0",
    r"weight_v$": "parametrizations.weight.original1",
}
"""The `renames` for wav2vec 2.0's positional convolution."""

_BATCH_COUNTER = "num_batches_tracked"
_COMPUTED = "a constant that PyTorch computes"


@dataclass(frozen=True)
class Quirks:
    """Where a family leaves its framework's conventions."""

    renames: Mapping[str, str] = field(default_factory=dict)
    """Substitutions, by regular expression, on the name that the conventions give."""
    layouts: Mapping[str, Operation] = field(default_factory=dict)
    """How to reorder the variables that match a glob, in place of the conventions."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """Why the variables that match a glob have no place in PyTorch."""
    computed: Mapping[str, Callable[[tuple[int, ...]], Tensor]] = field(default_factory=dict)
    """How to make, from its shape, each tensor that matches a glob and that only PyTorch stores."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """What the class does whatever its config says."""
    generation: Mapping[str, object] = field(default_factory=dict)
    """What version 5 needs to generate alike. None takes back a default that it has added."""
    own_output_layers: tuple[str, ...] = ()
    """The output layers that are variables if untied. Any other uses the embedding regardless."""


@dataclass(frozen=True)
class Framework:
    name: str
    spellings: Callable[[str], Iterable[str]]
    """The PyTorch names that a variable may have by convention, the likeliest first."""
    families: Mapping[str, Quirks]
    refused: Mapping[str, str]
    """The reason, by model type."""
    ignored_settings: Mapping[str, object]
    """What its `generate` ignores, with the values at which each does nothing."""

    def screen(self, weights: str) -> Screen:
        """For the repos that hold a file called `weights`, whole or in shards."""

        def refusal(model_type: str) -> str | None:
            if model_type in self.refused:
                return f"{model_type} models are not converted: {self.refused[model_type]}"
            is_known = model_type in self.families
            return None if is_known else f"hubport knows no {model_type} in {self.name}"

        return Screen((weights, f"{weights}.index.json"), refusal)


class Twin:
    """The family that the draft's config names, as one framework has it."""

    def __init__(self, framework: Framework, draft: Draft) -> None:
        model_type = draft.settings["model_type"]
        if because := framework.refused.get(model_type):
            raise SourceError(f"{model_type} models are not converted: {because}")
        if model_type not in framework.families:
            raise SourceError(
                f"unknown architecture: {model_type} is not a family that transformers 4.57 has in "
                f"{framework.name} and that transformers 5 still has"
            )
        self.framework, self.draft, self.quirks = framework, draft, framework.families[model_type]
        draft.settings.record("architecture", **self.quirks.settings)

    def match(self, variables: Collection[str], skeleton: Skeleton) -> "Match":
        return Match(self, variables, skeleton)

    def spellings(self, variable: str) -> Iterator[str]:
        for name in self.framework.spellings(variable):
            for pattern, replacement in self.quirks.renames.items():
                name = re.sub(pattern, replacement, name)
            yield name

    def find_key(self, variable: str, keys: Collection[str], prefix: str) -> str | None:
        """The one of `keys` that a variable stands for, with or without the base model's prefix."""
        for name in self.spellings(variable):
            for key in (name, name.removeprefix(f"{prefix}."), f"{prefix}.{name}"):
                if key in keys:
                    return key
        return None

    def layout(self, variable: str, shape: tuple[int, ...]) -> Operation:
        """How a variable becomes a tensor of `shape`. Its name alone decides the order of axes."""
        layouts = self.quirks.layouts
        own = (change for glob, change in layouts.items() if fnmatchcase(variable, glob))
        is_kernel = variable.rpartition("/")[2] in ("kernel", "pointwise_kernel")
        reorder = next(own, _outputs_first if is_kernel else unchanged)

        def lay_out(tensor: Tensor) -> Tensor:
            tensor = reorder(tensor)
            # Axes of size one, such as that of GPT-2's biases, say nothing about the order.
            is_padded = tensor.shape != shape and _squeezed(tensor.shape) == _squeezed(shape)
            return reshape(*shape)(tensor) if is_padded else tensor

        return lay_out

    def adopt_companions(self, skeleton: Skeleton) -> Path | None:
        """Tokenize and generate as version 4 did. Returns the tokenizer's folder."""
        draft, name = self.draft, self.framework.name
        if tokenizer := adopt_companions(draft, ran_in_version_4=True):
            keep_version_4_inputs(draft, tokenizer, skeleton)
        elif draft.recipe.wants_tokenizer and "vocab_size" in draft.settings:
            draft.notes.append("No tokenizer came with the checkpoint; --tokenizer names one.")
        generation = keep_generation(draft, self.quirks.generation) if skeleton.generates else {}
        for key, off in self.framework.ignored_settings.items():
            if generation.get(key) not in (None, off):
                draft.warnings.append(
                    f"The source states {key}={generation[key]}, which {name}'s generate ignored "
                    f"and PyTorch's obeys. Pass {key}={off} to generate as {name} did."
                )
        return tokenizer


class Match:
    """The variables against the tensors of one class."""

    def __init__(self, twin: Twin, variables: Collection[str], skeleton: Skeleton) -> None:
        self._twin, self._skeleton, quirks = twin, skeleton, twin.quirks
        self.variable_of: dict[str, str] = {}
        self._left_out: list[Rule] = []
        self.unexpected_keys: list[str] = []
        for variable in variables:
            self._place(variable)
        self._follow_ties()
        self._made = {
            key: make
            for glob, make in {f"*{_BATCH_COUNTER}": _no_batches, **quirks.computed}.items()
            for key in skeleton.shapes
            if fnmatchcase(key, glob)
        }
        optional = {*skeleton.tied, *self._made}
        if twin.draft.settings.get("tie_word_embeddings") is False:
            optional -= {*quirks.own_output_layers}  # transformers 5 would tie T5's all the same
        self.missing = [k for k in skeleton.shapes if not (k in self.variable_of or k in optional)]
        self.misfits = len(self.missing) + len(self.unexpected_keys)

    def rules(self, chosen: ModelClass) -> Iterator[Rule]:
        """For every variable that has a place in the `chosen` class or in another of its family."""
        twin, skeleton = self._twin, self._skeleton
        yield from self._left_out
        for key, shape in skeleton.shapes.items():
            if variable := self.variable_of.get(key):
                yield move(variable, key, twin.layout(variable, shape), shape=shape)
            elif make := self._made.get(key):
                because = f"a constant that {twin.framework.name} does not store"
                yield fill(key, make(shape), because=because)
        yield from classes.other_heads(
            twin.draft,
            chosen,
            self.unexpected_keys,
            lambda names, other: twin.match(names, other).unexpected_keys,
        )
        for variable in self.unexpected_keys:
            if any(map(skeleton.ignores, twin.spellings(variable))):
                yield drop(escape(variable), because=classes.IGNORED)

    def _place(self, variable: str) -> None:
        twin, skeleton, unused = self._twin, self._skeleton, self._twin.quirks.unused
        if key := twin.find_key(variable, skeleton.shapes, skeleton.prefix):
            if (first := self.variable_of.setdefault(key, variable)) != variable:
                self._left_out.append(duplicate(variable, of=first))
        elif twin.find_key(variable, skeleton.computed, skeleton.prefix):
            self._left_out.append(drop(escape(variable), because=_COMPUTED))
        elif glob := next((glob for glob in unused if fnmatchcase(variable, glob)), None):
            self._left_out.append(drop(glob, because=unused[glob]))
        else:
            self.unexpected_keys.append(variable)

    def _follow_ties(self) -> None:
        """There is one variable for tensors that PyTorch can tie, under any of their names."""
        found, tied = self.variable_of, self._skeleton.tied
        for copy, original in tied.items():
            if copy in found and original not in found:
                found[original] = found.pop(copy)
        for copy, original in self._skeleton.tieable.items():
            is_own = copy in self._twin.quirks.own_output_layers
            if original in found and not (is_own or copy in tied):
                found.setdefault(copy, found[original])


def _no_batches(shape: tuple[int, ...]) -> Tensor:
    return Tensor.of(np.zeros(shape, np.int64))


def _outputs_first(kernel: Tensor) -> Tensor:
    """A kernel is (*window, inputs, outputs), and PyTorch's weight (outputs, inputs, *window)."""
    axes = list(range(len(kernel.shape)))
    return permute(*reversed(axes[-2:]), *axes[:-2])(kernel)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
