"""Saving a PyTorch model with its init kwargs, and building it again by its class."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hubport.errors import UsageError
from hubport.location import HUB_ID, Location, local_path
from hubport.manifest import Manifest
from hubport.pipeline.converting import convert
from hubport.pull import pull
from hubport.recipe import Recipe
from hubport.scratch import scratch_folder
from hubport.sources.bundle import KWARGS, WEIGHTS, Bundle, readable
from hubport.sources.bundle.loading import Model, build, open_bundle

if TYPE_CHECKING:
    import torch


def save_model(
    model: "torch.nn.Module",
    out: Location,
    init_kwargs: Mapping[str, Any],
    metadata: Mapping[str, Any] | None = None,
) -> Manifest:
    """Write a folder that `load_model` opens and `publish` takes. Its verdict is `unverified`."""
    import torch

    metadata = dict(metadata or {})
    if reserved := metadata.keys() & {KWARGS, WEIGHTS}:
        raise UsageError(f"the metadata may not have the key {min(reserved)}")
    with scratch_folder("hubport-bundle-") as scratch:
        path = scratch / "bundle.pt"
        torch.save({KWARGS: dict(init_kwargs), WEIGHTS: model.state_dict(), **metadata}, path)
        model_class = f"{type(model).__module__}:{type(model).__name__}"
        return convert(
            path, out, Recipe(model_class=model_class, metadata=metadata.keys(), verify=False)
        )


def load_model(
    model_class: type[Model],
    location: Location,
    *,
    device: "str | torch.device" = "cpu",
    allow_missing: bool = False,
    allow_unexpected: bool = False,
) -> Model:
    """Build the class from a Hub repo or any SOURCE, in evaluation mode."""
    bundle = _open(location)
    model = build(
        model_class, bundle, allow_missing=allow_missing, allow_unexpected=allow_unexpected
    )
    return model.to(device)


def load_metadata(location: Location) -> dict[str, Any]:
    """A bundle's metadata. A converted folder has only the keys that were chosen for it."""
    return {key: readable(value) for key, value in _open(location).metadata.items()}


def _open(location: Location) -> Bundle:
    if local_path(location) or not HUB_ID.fullmatch(str(location)):
        return open_bundle(pull(location).path)
    from hubport.hub.download import download_model

    return open_bundle(download_model(str(location)))
