"""The edits that the converter made to a checkpoint's tensors, for an original that needs them.

An original that loads the edited tensors shares any mistake in the edits. So each reference here
takes no more of them than it must, and what it takes is a hint.
"""

from __future__ import annotations

from typing import Any, Callable, Collection, Iterable, Mapping

import numpy as np

from . import disclosures, spill
from .wire import DROPS, RENAMES

Weights = Mapping[str, Any]


class Edits:
    """A tensor's key is its name in the file. One that an operation made has a key of its own."""

    def __init__(self) -> None:
        offered = disclosures.peek(RENAMES, {"names": {}, "steps": []})
        self.names: Mapping[str, str] = offered["names"]
        """The name of each tensor that was renamed or made, by its key."""
        self.dropped: Collection[str] = set(disclosures.peek(DROPS, ()))
        self._steps = offered["steps"]
        self._sources = {key: step["sources"] for step in self._steps for key in step["targets"]}

    def keys(self, stored: Iterable[str]) -> dict[str, str]:
        """Keys by name. A dropped tensor is still the original's, unless another took its name."""
        used = {key for sources in self._sources.values() for key in sources}
        left = [key for key in (*stored, *self._sources) if key not in used]
        left.sort(key=lambda key: key not in self.dropped)
        return {self.names.get(key, key): key for key in left}

    @property
    def stored(self) -> set[str]:
        """The tensors of the file that any edit touches."""
        return {name for key in (*self.names, *self.dropped) for name in self.stored_as(key)}

    def stored_as(self, key: str) -> list[str]:
        """The tensors of the file that this one is, or is made from."""
        sources = self._sources.get(key)
        return [name for source in sources for name in self.stored_as(source)] if sources else [key]

    def made(self, read: Callable[[str], Any]) -> dict[str, Any]:
        """The arrays that the operations make, by key. `read` gives a stored tensor as an array."""
        made: dict[str, Any] = {}
        for step in self._steps:
            arrays = [made[key] if key in made else read(key) for key in step["sources"]]
            made.update(
                zip(step["targets"], map(spill.kept, map(np.array, _results(step, arrays))))
            )
        return made

    def take_if_needed(self) -> bool:
        """For an original that ignores what it has no place for: whether it needs the new names.

        It does not if they only swap names of the file, and the outputs then judge them.
        """
        disclosures.hint(DROPS)
        is_needed = set(self.names) != set(self.names.values())
        if is_needed:
            disclosures.hint(RENAMES)
        return is_needed

    def applied(self, weights: Weights) -> dict[str, Any]:
        """A torch state dict under the new names, with the dropped tensors whose names are free."""
        import torch

        from .mapped import copy_in

        def read(key: str) -> Any:
            tensor = weights[key].detach()
            return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()

        made = self.made(read)
        values = dict(weights)
        for key, array in made.items():
            dtype = weights[self.stored_as(key)[0]].dtype
            values[key] = copy_in(spill.current, torch.from_numpy(array), dtype)
        return {name: values[key] for name, key in self.keys(weights).items()}


def by_new_names(weights: Weights) -> dict[str, Any]:
    """A torch state dict for an original that cannot be built before it has its weights."""
    edits = Edits()
    return edits.applied(weights) if edits.take_if_needed() else dict(weights)


def fitted(
    model: Any, weights: Weights, upgrade: Callable[[Weights], dict[str, Any]] = dict
) -> dict[str, Any]:
    """The state dict for a torch `model`, in which each stored tensor with a place keeps it.

    The edits only fill the places that stay empty, and explain the tensors that are left over.
    `upgrade` gives a state dict the names that the model's class has today.
    """
    edits = Edits()
    if not (edits.names or edits.dropped):
        return dict(weights)
    applied, keys = edits.applied(weights), edits.keys(weights)
    edited = upgrade({n: value for n, value in applied.items() if keys[n] not in edits.dropped})
    own = upgrade(weights)
    shapes = {name: value.shape for name, value in model.state_dict().items()}
    placed = {name: value for name, value in own.items() if value.shape == shapes.get(name)}

    changed = {name for name, value in edited.items() if value is not own.get(name)}
    if empty := (shapes.keys() - placed.keys()) & changed:
        disclosures.hint(RENAMES)
        # A square matrix fits its place whether or not it has been transposed.
        made = {id(applied[name]) for name, key in keys.items() if key not in weights}
        empty |= {name for name in changed if id(edited[name]) in made and name in shapes}
    while empty:  # a tensor that moves may leave a place empty in turn
        placed.update({name: edited[name] for name in empty})
        moved = {id(edited[name]) for name in empty}
        changed -= empty
        empty = {name for name in changed if id(placed.get(name)) in moved}

    used = {id(value) for value in placed.values()}
    dropped = {id(value) for name, value in weights.items() if name in edits.dropped}
    for name, value in own.items():
        if name in edited:
            placed.setdefault(name, value)  # no edit explains it, so the loader objects as ever
        elif id(value) not in used:
            disclosures.hint(DROPS if id(value) in dropped or not edits.names else RENAMES)
    return placed


def _results(step: Mapping[str, Any], arrays: list[Any]) -> list[Any]:
    kind, options, array = step["kind"], step["options"], arrays[0]
    axis = options.get("axis", 0)
    if kind == "concatenate":
        return [np.concatenate(arrays, axis)]
    if kind == "reshape":
        return [array.reshape(options["shape"])]
    if kind in ("transpose", "permute"):
        return [array.transpose(options.get("axes"))]
    places = np.arange(array.shape[axis])
    if kind == "slice":
        return [array.take(places[options.get("start") : options.get("stop")], axis)]
    parts, groups = len(step["targets"]), options.get("groups", 1)
    sizes = np.array(options.get("sizes") or [len(places) // parts] * parts)
    owners = np.tile(np.repeat(np.arange(parts), sizes // groups), groups)
    return [array.take(places[owners == part], axis) for part in range(parts)]
