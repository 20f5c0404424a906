"""The values that the user asked for: as stored, their moving average, or a mean of steps."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from .. import disclosures
from ..tensorflow.setup import import_tensorflow
from ..wire import TensorFlowRequest

tf = import_tensorflow()

_SHADOW = "/ExponentialMovingAverage"


class ChosenWeights:
    def __init__(self, request: TensorFlowRequest) -> None:
        prefixes = request.get("steps") or [request["prefix"]]
        self._readers = [tf.train.load_checkpoint(prefix) for prefix in prefixes]
        self.shapes: dict[str, list[int]] = self._readers[0].get_variable_to_shape_map()
        self._shadows = _shadows(self.shapes) if request.get("ema") else {}
        self.shapes.update({name: self.shapes[shadow] for name, shadow in self._shadows.items()})
        if self._shadows:
            disclosures.patch("each variable that has a moving average is fed that")
        if "steps" in request:
            disclosures.patch("each variable is fed its mean over the steps")
            self._readers = list({self._content(each): each for each in self._readers}.values())

    def value(self, name: str) -> Any:
        """As it is stored, except that a mean is in float32."""
        stored = self._shadows.get(name, name)
        values = (np.asarray(each.get_tensor(stored)) for each in self._readers)
        if len(self._readers) == 1:
            return next(values)
        return sum(each.astype("float32") for each in values) / np.float32(len(self._readers))

    def _content(self, reader: Any) -> tuple[int, ...]:
        """Equal for a step and its copy, which must not count twice."""
        types = reader.get_variable_to_dtype_map()
        numeric = (
            name for name in sorted(types) if types[name].is_floating or types[name].is_integer
        )
        return tuple(zlib.crc32(reader.get_tensor(name).tobytes()) for name in numeric)


def _shadows(shapes: dict[str, list[int]]) -> dict[str, str]:
    """Each variable's shadow, whose name may start with the scope that training ran in."""
    shadows = {}
    for shadow in (each for each in shapes if each.endswith(_SHADOW)):
        name = whole = shadow[: -len(_SHADOW)]
        while name and name not in shapes:
            name = name.partition("/")[2]
        shadows[name or whole] = shadow  # an export may lack the variable itself
    return shadows
