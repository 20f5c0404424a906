"""The edits that the converter made to a checkpoint's tensors, for an original that needs them.

An original that loads the edited tensors shares any mistake in the edits. So each reference here
takes no more of them than it must, and what it takes is a hint.
"""

from __future__ import annotations

from typing import Any, Callable, Collection, Iterable, Mapping

import numpy as np

from . import disclosures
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

    def stored_as(self, key: str) -> list[str]:
        """The tensors of the file that this one is, or is made from."""
        sources = self._sources.get(key)
        return [name for source in sources for name in self.stored_as(source)] if sources else [key]

    def made(self, read: Callable[[str], Any]) -> dict[str, Any]:
        """The arrays that the operations make, by key. `read` gives a stored tensor as an array."""
        made: dict[str, Any] = {}
        for step in self._steps:
            arrays = [made[key] if key in made else read(key) for key in step["sources"]]
            made.update(zip(step["targets"], map(np.array, _results(step, arrays))))
        return made

    def take(self) -> None:
        """For a reference that loads by the new names, and ignores what it has no place for."""
        disclosures.hint(RENAMES)
        disclosures.hint(DROPS)

    @property
    def only_swap(self) -> bool:
        """Whether the file has each new name already, so that the original loads as it is."""
        return set(self.names) == set(self.names.values())

    def applied(self, weights: Weights) -> dict[str, Any]:
        """A torch state dict under the new names, with the dropped tensors whose names are free."""
        import torch

        made = self.made(lambda key: weights[key].detach().double().numpy())
        values = dict(weights)
        for key, array in made.items():
            values[key] = torch.tensor(array, dtype=weights[self.stored_as(key)[0]].dtype)
        return {name: values[key] for name, key in self.keys(weights).items()}


def by_new_names(weights: Weights) -> dict[str, Any]:
    """A torch state dict for an original that cannot be built before it has its weights."""
    edits = Edits()
    disclosures.hint(DROPS)
    if edits.only_swap:
        return dict(weights)
    edits.take()
    return edits.applied(weights)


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
    applied = edits.applied(weights)
    dropped = {edits.names.get(key, key) for key in edits.dropped} - {
        name for key, name in edits.names.items() if key not in edits.dropped
    }
    edited = upgrade({name: value for name, value in applied.items() if name not in dropped})
    own = upgrade(weights)
    shapes = {name: value.shape for name, value in model.state_dict().items()}
    placed = {name: value for name, value in own.items() if value.shape == shapes.get(name)}

    empty = [name for name in shapes if name in edited and name not in placed]
    if empty:
        disclosures.hint(RENAMES)
        # A square matrix fits its place whether or not it has been transposed.
        empty += [
            name for key, name in edits.names.items() if key not in weights and name in placed
        ]
    while empty:
        moved = {id(edited[name]) for name in empty if name in edited}
        placed.update({name: edited[name] for name in empty if name in edited})
        empty = [n for n, v in placed.items() if id(v) in moved and v is not edited.get(n, v)]

    used = {id(value) for value in placed.values()}
    renamed = {id(weights[name]) for key in edits.names for name in edits.stored_as(key)}
    renamed -= {id(weights[key]) for key in edits.dropped if key in weights}
    for name, value in own.items():
        if name in edited:
            placed.setdefault(name, value)  # no edit explains it, so the loader objects as ever
        elif id(value) not in used:
            disclosures.hint(RENAMES if id(value) in renamed else DROPS)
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
