"""`torch.save({"init_kwargs": …, "model_state_dict": …, **metadata})`, as many labs save models."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubport.sdk import Conversion, Draft, Family, Reference, Target, UsageError, json_bytes
from hubport.sdk.pytorch import TorchCheckpoint, bundle, locate
from hubport.sdk.rules import move

if TYPE_CHECKING:
    from .reference import BundleRequest


def _plan(checkpoint: TorchCheckpoint, draft: Draft) -> Conversion:
    recipe, saved = draft.recipe, bundle.Bundle.of(checkpoint.saved)
    if recipe.set:
        raise UsageError("--set does not apply to a bundle, whose config is its init_kwargs")
    encoder = bundle.Encoder(draft.refusals)
    draft.settings.record("checkpoint", **encoder.encode(saved.init_kwargs, ("init_kwargs",)))
    metadata = encoder.encode(_chosen(saved.metadata, recipe.metadata), ("metadata",))
    extras = {"format_version": 1, "metadata": metadata, "tuples": encoder.tuples}
    draft.files[bundle.EXTRAS_NAME] = json_bytes(extras)
    draft.left_out += [
        f"{key} ({bundle.describe(value)})"
        for key, value in saved.metadata.items()
        if key not in metadata
    ]
    if recipe.model_class is None:
        draft.notes.append("Verifying a bundle takes its class and inputs: --class and --inputs.")
    return draft.finish(
        origin="PyTorch bundle",
        task=recipe.task,
        tensors=saved.tensors,
        rules=[move(name, name) for name in saved.tensors],
        target=Target(_public_name(recipe.model_class), library="pytorch"),
        reference=_reference(checkpoint.path, draft),
    )


def _chosen(metadata: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    if unknown := [key for key in keys if key not in metadata]:
        raise UsageError(
            f"--metadata {unknown[0]}: the bundle has no such entry",
            hint=f"it has {', '.join(metadata) or 'none'}",
        )
    return {key: bundle.readable(metadata[key]) for key in keys}


def _reference(path: Path, draft: Draft) -> Reference | None:
    recipe = draft.recipe
    if recipe.model_class is None:
        if recipe.inputs:
            raise UsageError("--inputs needs --class, the model to run on them")
        return None
    if recipe.inputs is None and recipe.verify:
        raise UsageError(
            "--class needs --inputs to run the model on",
            hint="give a .pt, .npz, .safetensors or .json file, or module:function",
        )
    request: BundleRequest = {
        "checkpoint": path,
        "model_class": locate(recipe.model_class),
        "inputs": recipe.inputs and locate(recipe.inputs),
        "folder": Path.cwd(),
    }
    return Reference(None, f"{__name__}.reference", request, from_disk="built")


def _public_name(model_class: str | None) -> str:
    """`module:Class`, without the folders of a module that was given as a file."""
    module, _, name = (model_class or "").rpartition(":")
    return f"{Path(module).name.removesuffix('.py')}:{name}" if model_class else ""


FAMILY = Family(
    name="bundle",
    reads=TorchCheckpoint,
    matches=lambda checkpoint: bundle.is_bundle(checkpoint.saved),
    plan=_plan,
    refines=("colbert",),
    takes="init_kwargs with model_state_dict",
    becomes="config.json and safetensors for its own class",
    reference="that class, built from the original file",
    page="bundles.md",
)
