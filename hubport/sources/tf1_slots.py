"""An optimizer's variables, told by their structure, since it may be given any name."""

import re
from collections import defaultdict
from collections.abc import Mapping

from hubport.formats.tensor import Tensor

_NUMBERING = re.compile(r"_[a-z\d]{1,2}$")


def optimizer_state(tensors: Mapping[str, Tensor]) -> set[str]:
    """The slots, which are named `WEIGHT/SLOT`, and the scalars in their optimizer's own scope.

    An optimizer keeps slots for matrices and vectors alike. What goes with only one of the two,
    such as a pruning mask or the scale of a quantised kernel, is part of the model.
    """
    by_optimizer: defaultdict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        scope, _, slot = name.rpartition("/")
        weight = _weight_named(scope, tensors)
        # Adafactor keeps a matrix's rows and columns apart.
        if weight is not None and set(tensor.shape) <= {1, *weight.shape}:
            by_optimizer[_NUMBERING.sub("", slot)][name] = weight
    optimizers = {
        optimizer
        for optimizer, slots in by_optimizer.items()
        if {min(len(weight.shape), 2) for weight in slots.values()} >= {1, 2}
    }
    scalars = (name for name, tensor in tensors.items() if not tensor.shape)
    state = {name for name in scalars if not optimizers.isdisjoint(name.split("/")[:-1])}
    return state.union(*(by_optimizer[optimizer] for optimizer in optimizers))


def _weight_named(scope: str, tensors: Mapping[str, Tensor]) -> Tensor | None:
    """An optimizer that is made inside a scope puts that before the weight's full name."""
    while scope and scope not in tensors:
        scope = scope.partition("/")[2]
    return tensors.get(scope)
