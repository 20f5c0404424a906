"""SavedModels and object checkpoints: their variables get their names back."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from glob import escape
from pathlib import Path
from typing import Self

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle
from hubport.formats.tf_objects import Variable, read_variables
from hubport.formats.tf_paths import SAVED_MODEL, saved_model_of
from hubport.mapping.edits import BY_USER
from hubport.mapping.rules import Drop, Duplicate, Rule, Rules, drop, duplicate, flatten
from hubport.reference.workers.wire import H5Weights
from hubport.sources.checkpoint import Checkpoint

_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_OPTIMIZER, _METRIC, _COUNTER = "optimizer state", "state of a metric", "counter or flag"


@dataclass(frozen=True)
class KerasCheckpoint(Checkpoint):
    """Its tensors go by the names of their Keras variables."""

    framework = "keras"

    leftovers: Rules
    """These account for the tensors that are no weights, or that repeat others."""
    files: H5Weights | Path
    """H5 files, or the prefix of an object checkpoint."""
    saved_model: Path | None = None
    """The folder with `saved_model.pb`, if these are the variables of one."""

    @cached_property
    def weights(self) -> list[str]:
        """The names that `leftovers` do not account for."""
        rules = list(flatten(self.leftovers))
        repeats = {rule.source for rule in rules if isinstance(rule, Duplicate)}
        drops = [rule for rule in rules if isinstance(rule, Drop)]
        kept = (name for name in self.tensors if name not in repeats)
        return [name for name in kept if not any(rule.matches(name) for rule in drops)]

    def edited(self, draft: Draft) -> Self:
        """With the user's edits, which `leftovers` follow."""
        edited = draft.edit(self.tensors)
        renamed = edited.renamed
        leftovers: list[Rule] = []
        for rule in flatten(self.leftovers):
            if isinstance(rule, Duplicate):
                copy, original = (renamed.get(name, name) for name in (rule.source, rule.original))
                is_kept = original in edited.tensors
                rule = (
                    duplicate(copy, of=original) if is_kept else drop(escape(copy), because=BY_USER)
                )
            elif isinstance(rule, Drop):
                followers = (new for old, new in renamed.items() if rule.matches(old))
                leftovers += [drop(escape(name), because=rule.because) for name in followers]
            leftovers.append(rule)
        return replace(self, tensors=edited.tensors, leftovers=leftovers)


def read_objects(bundle: Bundle, draft: Draft) -> KerasCheckpoint:
    if left_out := ", ".join(bundle.opaque):
        draft.notes.append(f"Entries that hold no numbers are left out: {left_out}.")
    tensors, drops = _by_name(bundle)
    graphs = saved_model_of(bundle.prefix)
    folder = graphs.parent if graphs and graphs.name == SAVED_MODEL else None
    return KerasCheckpoint(bundle.prefix, tensors, drops, bundle.prefix, folder).edited(draft)


def _by_name(bundle: Bundle) -> tuple[dict[str, Tensor], list[Drop]]:
    """Every tensor: a weight under its Keras name, and any other under its path of attributes."""
    names, drops = {}, []
    for variable in read_variables(bundle):
        path = variable.key.removesuffix(_VALUE_SUFFIX)
        if because := _why_no_weight(variable, bundle.tensors[variable.key]):
            names[variable.key] = path
            drops.append(drop(escape(path), because=because))
        else:
            names[variable.key] = variable.name or path
    keyed = {key: names.get(key, key) for key in bundle.tensors}
    if repeated := [name for name, count in Counter(keyed.values()).items() if count > 1]:
        keys = [key.removesuffix(_VALUE_SUFFIX) for key in keyed if keyed[key] == repeated[0]]
        raise SourceError(
            f"several variables are called {repeated[0]}: {', '.join(keys)}",
            hint="if the checkpoint holds several models, save one of them alone",
        )
    return {name: bundle.tensors[key] for key, name in keyed.items()}, drops


def _why_no_weight(variable: Variable, tensor: Tensor) -> str | None:
    if variable.owner != "model":
        return _OPTIMIZER if variable.owner == "optimizer" else _METRIC
    # A layer's own scalar, such as a temperature, is a float that lies in the layer's scope.
    is_layers = tensor.is_float and "/" in variable.name
    return None if tensor.shape or is_layers else _COUNTER
