"""Chooses the reader for a file. A reader is imported only once it is needed."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hubport.conversion.draft import Draft
from hubport.conversion.user_dir import UserDirRecord, package_path
from hubport.formats.tf_paths import SAVED_MODEL, SAVED_MODEL_AS_TEXT
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.finding import TRANSFORMERS_WEIGHTS
from hubport.sources.shards import refuse_flattened

_FAIRSEQ_MODULES = ("encoder.sentence_encoder.*", "feature_extractor.conv_layers.0.0.weight")
"""Forks such as ESM-2 and WavLM name no architecture, but keep fairseq's names for these."""


def read_checkpoint(path: Path, draft: Draft) -> Checkpoint:
    """Every file that is read is recorded in `draft` as part of the source."""
    if path.name in (SAVED_MODEL, SAVED_MODEL_AS_TEXT):
        return _read_tensorflow(path.parent / "variables/variables", draft)
    if path.suffix == ".index":
        return _read_tensorflow(path.with_suffix(""), draft)
    if path.name.endswith((".h5", ".h5.index.json", ".hdf5", ".keras")):
        from hubport.sources.h5 import read_h5

        return read_h5(path, draft).edited(draft)
    if path.name.endswith((".msgpack", ".msgpack.index.json")):
        from hubport.sources.flax import read_flax

        return read_flax(path, draft)
    return _read_torch(path, draft)


def _read_tensorflow(prefix: Path, draft: Draft) -> Checkpoint:
    from hubport.formats.tf_bundle import read_bundle
    from hubport.formats.tf_objects import OBJECT_GRAPH
    from hubport.sources.keras import read_objects
    from hubport.sources.tf1 import Tf1Checkpoint

    bundle = read_bundle(prefix)
    for path in bundle.files:
        draft.depend_on(path)
    if OBJECT_GRAPH in bundle.strings:
        return read_objects(bundle, draft)
    if not (draft.recipe.weights or draft.recipe.average):
        return Tf1Checkpoint.of(bundle, draft)
    from hubport.sources.weights import ChosenWeights, Step

    chosen = ChosenWeights.of(Step.of_tf1(bundle), draft)
    checkpoint = Tf1Checkpoint.of(replace(bundle, tensors=chosen.tensors()), draft)
    chosen.account_for(checkpoint.stored[name] for name in checkpoint.weights)
    return checkpoint


def _read_torch(path: Path, draft: Draft) -> Checkpoint:
    from hubport.formats.torch_file import read_torch_file
    from hubport.sources.fairseq import FairseqCheckpoint, is_from_fairseq
    from hubport.sources.pytorch import TorchCheckpoint, edit_weights, read_weights
    from hubport.sources.weight_files import is_plain

    if path.suffix == ".safetensors" or path.name.endswith(".index.json"):
        return TorchCheckpoint(path, edit_weights(read_weights(path, draft), draft))
    saved = read_torch_file(draft.depend_on(path))
    if path.name in TRANSFORMERS_WEIGHTS and is_plain(saved):
        return TorchCheckpoint(path, edit_weights({str(k): v for k, v in saved.items()}, draft))
    refuse_flattened(path, saved)
    if is_from_fairseq(saved) and not _only_resembles_fairseq(path, saved, draft):
        return _read_fairseq(path, saved, draft)
    checkpoint = TorchCheckpoint.of(path, saved, draft)
    if _is_metaseqs(checkpoint.tensors) and not draft.recipe.base:
        return FairseqCheckpoint(path, checkpoint.tensors, sections={})
    return checkpoint


def _is_metaseqs(names: Collection[str]) -> bool:
    """Its restored.pt is often a bare state dict, with names that no transformers class has."""
    marks = ("decoder.version", "decoder.layers.0.self_attn.qkv_proj.weight")
    return any(mark in names for mark in marks) and all(n.startswith("decoder.") for n in names)


def _only_resembles_fairseq(path: Path, saved: Mapping[str, Any], draft: Draft) -> bool:
    """Many training scripts save `model` with `args`, but without fairseq's bookkeeping."""
    from hubport.sources.fairseq import FairseqCheckpoint

    if saved.keys() & {"optimizer_history", "extra_state"} or draft.recipe.as_family:
        return False
    if draft.recipe.base:
        return True
    checkpoint = FairseqCheckpoint.of(path, saved)
    return "_name" not in checkpoint.model and not any(map(checkpoint.has, _FAIRSEQ_MODULES))


def _read_fairseq(path: Path, saved: dict[str, Any], draft: Draft) -> Checkpoint:
    from hubport.sources.fairseq import FairseqCheckpoint

    recipe, extra = draft.recipe, saved.get("extra_state")
    if recipe.user_dir:
        draft.user_dir = UserDirRecord.of(recipe.user_dir)
        draft.request["user_dir"] = package_path(recipe.user_dir)
    if isinstance(extra, dict) and extra.get("ema") and not recipe.weights:
        draft.notes.append(
            "The checkpoint's moving average of the weights (EMA) is left out; "
            "--weights ema takes it."
        )
    if (recipe.weights or recipe.average) and isinstance(saved["model"], dict):
        from hubport.sources.weights import ChosenWeights, Step

        chosen = ChosenWeights.of(Step.of_fairseq(path, saved), draft)
        saved["model"] |= (tensors := chosen.tensors())
        chosen.account_for(tensors)
    return FairseqCheckpoint.of(path, saved, draft)
