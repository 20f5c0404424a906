"""The conventions by which transformers named and laid out Keras variables after PyTorch's."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from hubport.sdk import Tensor
from hubport.sdk.keras import CLASS_SCOPE
from hubport.sdk.rules import Operation, permute, reshape, unchanged

from .quirks import Quirks

_LEAVES = {
    "kernel": "weight",
    "embeddings": "weight",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
    "depthwise_kernel": "depthwise.weight",
    "pointwise_kernel": "pointwise.weight",
}


def find_key(variable: str, keys: Collection[str], prefix: str, quirks: Quirks) -> str | None:
    """The one of `keys` that a variable stands for, with or without the base model's `prefix`."""
    for name in spellings(variable, quirks):
        for key in (name, name.removeprefix(f"{prefix}."), f"{prefix}.{name}"):
            if key in keys:
                return key
    return None


def spellings(variable: str, quirks: Quirks) -> Iterator[str]:
    """The PyTorch names that a variable may have, the likeliest first."""
    *scopes, leaf = (part.rpartition("___")[2] for part in variable.split("/"))
    # The first scope is the Keras model's own name, except for what is built outside it.
    # A model that was built inside another has that one's name before its own.
    inner = [
        scopes[at + 1 :] for at, scope in enumerate(scopes) if at and CLASS_SCOPE.fullmatch(scope)
    ]
    for kept in (scopes[1:], scopes, *inner):
        for last in dict.fromkeys((_LEAVES.get(leaf, leaf), leaf)):
            name = ".".join(filter(None, [*kept, last])).replace("_._", ".")
            for pattern, replacement in quirks.renames.items():
                name = re.sub(pattern, replacement, name)
            yield name


def layout(variable: str, shape: tuple[int, ...], quirks: Quirks) -> Operation:
    """How a variable becomes a tensor of `shape`. Its name alone decides the order of its axes."""
    own = (change for glob, change in quirks.layouts.items() if fnmatchcase(variable, glob))
    is_kernel = variable.rpartition("/")[2] in ("kernel", "pointwise_kernel")
    reorder = next(own, _outputs_first if is_kernel else unchanged)

    def lay_out(tensor: Tensor) -> Tensor:
        tensor = reorder(tensor)
        # Axes of size one, such as that of GPT-2's biases, say nothing about the order of values.
        is_padded = tensor.shape != shape and _squeezed(tensor.shape) == _squeezed(shape)
        return reshape(*shape)(tensor) if is_padded else tensor

    return lay_out


def _outputs_first(kernel: Tensor) -> Tensor:
    """Keras has (*window, inputs, outputs), and PyTorch (outputs, inputs, *window)."""
    axes = list(range(len(kernel.shape)))
    return permute(*reversed(axes[-2:]), *axes[:-2])(kernel)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
