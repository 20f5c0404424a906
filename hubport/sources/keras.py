"""SavedModels and object checkpoints: their variables get their names back."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from glob import escape
from itertools import takewhile
from pathlib import Path
from typing import Self

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle
from hubport.formats.tf_objects import ObjectGraph, Variable, read_object_graph
from hubport.formats.tf_paths import SAVED_MODEL, saved_model_of
from hubport.mapping.edits import BY_USER
from hubport.mapping.rules import Drop, Duplicate, Rule, Rules, drop, duplicate, flatten
from hubport.reference.workers.wire import Shards
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.keras_parts import Part, choose_part, find_parts

_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_OPTIMIZER, _METRIC, _COUNTER = "optimizer state", "state of a metric", "counter or flag"


@dataclass(frozen=True)
class KerasCheckpoint(Checkpoint):
    """Its tensors go by the names of their Keras variables."""

    framework = "keras"

    leftovers: Rules
    """These account for the tensors that are no weights, or that repeat others."""
    files: Shards | Path
    """H5 files, or the prefix of an object checkpoint."""
    saved_model: Path | None = None
    """The folder with `saved_model.pb`, if these are the variables of one."""
    places: Mapping[str, str] = field(default_factory=dict)
    """Where variables are filed: under a path of attributes, or in H5 under a top layer."""
    part: Part | None = None
    """The model that `--part` chose. The others are among the `leftovers`."""
    is_wrapped: bool = False
    """Whether an H5 file is that of a Keras model around the one that is meant."""

    @cached_property
    def weights(self) -> list[str]:
        """The names that `leftovers` do not account for."""
        rules = list(flatten(self.leftovers))
        repeats = {rule.source for rule in rules if isinstance(rule, Duplicate)}
        drops = [rule for rule in rules if isinstance(rule, Drop)]
        kept = (name for name in self.tensors if name not in repeats)
        return [name for name in kept if not any(rule.matches(name) for rule in drops)]

    def filed_apart(self, names: Collection[str], encoder: Collection[str]) -> list[str]:
        """Those of `names` that the object which holds the variables of `encoder` does not hold.

        A variable's name need not show it: one that was added later has no scope.
        """
        paths = [self.places[name].split("/")[:-1] for name in encoder if name in self.places]
        if self.files != self.path:  # H5 knows only the top layers
            homes = [path[:1] for path in paths]
        elif len(set(map(tuple, paths))) > 1:
            shared = takewhile(lambda levels: len(set(levels)) == 1, zip(*paths, strict=False))
            homes = [[levels[0] for levels in shared]]
        else:  # they are all in one list, which shows nothing
            homes = []
        scopes = tuple("".join(f"{level}/" for level in home) for home in homes)
        return [n for n in names if n not in self.places or not self.places[n].startswith(scopes)]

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
        places = {renamed.get(name, name): place for name, place in self.places.items()}
        return replace(self, tensors=edited.tensors, leftovers=leftovers, places=places)


def read_objects(bundle: Bundle, draft: Draft) -> KerasCheckpoint:
    if left_out := ", ".join(bundle.opaque):
        draft.notes.append(f"Entries that hold no numbers are left out: {left_out}.")
    objects = read_object_graph(bundle)
    parts = find_parts(objects)
    part = choose_part(parts, draft.recipe.part) if parts else None
    names, drops = _names(bundle, objects, part, parts)
    tensors = {name: bundle.tensors[key] for key, name in names.items()}
    places = {names[key]: path for key, path in objects.paths().items() if key in names}
    graphs = saved_model_of(bundle.prefix)
    folder = graphs.parent if graphs and graphs.name == SAVED_MODEL else None
    checkpoint = KerasCheckpoint(bundle.prefix, tensors, drops, bundle.prefix, folder, places, part)
    return checkpoint.edited(draft)


def _names(
    bundle: Bundle, objects: ObjectGraph, part: Part | None, parts: Sequence[Part]
) -> tuple[dict[str, str], list[Drop]]:
    """By key: a weight goes by its Keras name, and any other tensor by its path of attributes."""
    names, drops = {}, []
    for variable in objects.variables:
        path = variable.key.removesuffix(_VALUE_SUFFIX)
        because = _why_no_weight(variable, bundle.tensors[variable.key])
        if part and not because and variable.key not in part.keys:
            others = (f"the {each.name}" for each in parts if variable.key in each.keys)
            because = f"{next(others, 'another head')}, left out by --part"
        if because:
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
    return keyed, drops


def _why_no_weight(variable: Variable, tensor: Tensor) -> str | None:
    if variable.owner != "model":
        return _OPTIMIZER if variable.owner == "optimizer" else _METRIC
    # A layer's own scalar, such as a temperature, is a float that lies in the layer's scope.
    is_layers = tensor.is_float and "/" in variable.name
    return None if tensor.shape or is_layers else _COUNTER
