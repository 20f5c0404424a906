"""A class of the user's own, built for weights that are larger than memory.

Its constructor is unknown code, so it runs in full. It draws the same random numbers as ever, and
all that it computes for itself is kept, except the first values of its matrices.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping
from unittest import mock

import torch
from torch import nn

from . import mapped
from .spill import Spill

_ALL_BITS = 0xFF
"""A float of any width whose bits are all set is NaN."""


class MappedClass:
    def __init__(self, construct: Callable[[], Any], room: Spill) -> None:
        """The matrices all lie in the same few bytes, until `load` gives each the file's."""
        self._room = room
        self._scratch: list[Any] = []
        new = nn.Parameter.__new__

        def new_in_scratch(*arguments: Any, **options: Any) -> Any:
            parameter = new(*arguments, **options)
            if mapped.is_matrix(parameter) and parameter.is_cpu and parameter.numel():
                parameter.data = self._in_scratch(parameter.data)
            return parameter

        # Every parameter passes through here, also those of a layer that `deepcopy` repeats.
        with mock.patch.object(nn.Parameter, "__new__", new_in_scratch):
            self.model = construct()
        # Whatever relies on a matrix that is never loaded must not give a plausible output.
        for scratch in self._scratch:
            scratch.fill_(_ALL_BITS)

    def load(self, weights: Mapping[str, Any]) -> None:
        """As a strict `load_state_dict`, after which each tensor computes in the class's dtype."""
        dtypes = {each: each.dtype for each in mapped.tensors_of(self.model)}
        weights = mapped.shared(self.model, weights, as_stored=True)
        scratch = {each.data_ptr() for each in self._scratch}
        for parameter in self.model.parameters():
            if parameter.data_ptr() in scratch:  # a hook of the class may fill it by another name
                parameter.data = mapped.copy_in(self._room, parameter)
        self.model.load_state_dict(weights, strict=True)
        mapped.Stream(self.model, self._room, dtypes, lists=(nn.ModuleList, nn.Sequential))

    def _in_scratch(self, values: Any) -> Any:
        if not self._scratch or len(self._scratch[-1]) < values.nbytes:
            self._scratch.append(torch.from_numpy(self._room.empty([values.nbytes], "u1")))
        place = self._scratch[-1][: values.nbytes].view(values.dtype).view(values.shape)
        is_inside = 0 <= values.data_ptr() - place.data_ptr() < values.nbytes
        return place.copy_(values.clone() if is_inside else values)
