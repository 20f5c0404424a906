"""Building a bundle's class. This needs torch, which converting does not."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from hubport.errors import Refusals, SourceError
from hubport.formats.safetensors_file import WEIGHTS_NAME
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import read_torch_file
from hubport.mapping.plan import NAMES_SHOWN
from hubport.sources.bundle import KWARGS, WEIGHTS, Bundle, Encoder, is_bundle, restore_tuples
from hubport.sources.finding import find_checkpoint

if TYPE_CHECKING:
    import torch

Model = TypeVar("Model", bound="torch.nn.Module")


def open_bundle(path: Path) -> Bundle:
    if (path / WEIGHTS_NAME).is_file():
        return Bundle.in_folder(path)
    saved = read_torch_file(find_checkpoint(path))
    if not is_bundle(saved):
        raise SourceError(f"{path} is no bundle", hint=f"a bundle holds {KWARGS} and {WEIGHTS}")
    return Bundle.of(saved)


def build(
    model_class: type[Model],
    bundle: Bundle,
    *,
    allow_missing: bool = False,
    allow_unexpected: bool = False,
) -> Model:
    model = model_class(**arguments_of(bundle))
    state = {key: _as_torch(tensor) for key, tensor in bundle.tensors.items()}
    return filled(model, state, allow_missing=allow_missing, allow_unexpected=allow_unexpected)


def filled(
    model: Model, state: Any, *, allow_missing: bool = False, allow_unexpected: bool = False
) -> Model:
    name = type(model).__name__
    try:
        missing, unexpected = model.load_state_dict(state, strict=False)
    except RuntimeError as misfit:
        raise SourceError(" ".join(str(misfit).split())) from None
    if missing and not allow_missing:
        listed = ", ".join(missing[:NAMES_SHOWN])
        raise SourceError(f"{name} needs tensors that the bundle lacks: {listed}")
    if unexpected and not allow_unexpected:
        raise SourceError(f"{name} has no place for {', '.join(unexpected[:NAMES_SHOWN])}")
    return model.eval()


def arguments_of(bundle: Bundle) -> Any:
    """The init kwargs as a converted folder would give them, so that no stand-in is passed on."""
    encoder = Encoder(refusals := Refusals())
    parts = {KWARGS: encoder.encode(bundle.init_kwargs, (KWARGS,))}
    refusals.raise_if_any()
    restore_tuples(parts, encoder.tuples)
    return parts[KWARGS]


def _as_torch(tensor: Tensor) -> "torch.Tensor":
    """By way of its bytes, because torch does not know numpy's bfloat16."""
    import torch

    dtype = getattr(torch, tensor.dtype.name)
    if not tensor.size:
        return torch.empty(tensor.shape, dtype=dtype)
    raw = np.array(tensor.read(), order="C").reshape(-1).view(np.uint8)
    return torch.from_numpy(raw).view(dtype).reshape(tensor.shape)
