"""ColBERT: `.dnn` files and folders of each of its trainers, as one folder for every library."""

from pathlib import Path
from typing import Any

from hubport.errors import UsageError
from hubport.mapping.rules import flatten, move
from hubport.origins.colbert import layout
from hubport.origins.colbert.backbones import adopt_backbone, backbone_rules, lacks_pooler
from hubport.origins.colbert.base_model import find_base_files
from hubport.origins.colbert.checkpoint import (
    PROJECTION,
    ColbertCheckpoint,
    detect,
    is_folder,
    read_dnn,
    read_folder,
)
from hubport.origins.colbert.options import adopt_options
from hubport.origins.colbert.tokenizer import adopt_tokenizer, as_trained, read_tokenizer
from hubport.origins.colbert.trainers import trainer_of
from hubport.origins.conversion import Conversion, Draft
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import COLBERT
from hubport.reference.workers.wire import ColbertRequest

__all__ = ["detect", "is_folder", "plan_dnn", "plan_folder"]

TASK = "sentence-similarity"


def plan_dnn(path: Path, saved: dict[Any, Any], draft: Draft) -> Conversion:
    return _plan(read_dnn(path, saved, draft), draft)


def plan_folder(weights: Path, draft: Draft) -> Conversion:
    return _plan(read_folder(weights, draft), draft)


def _plan(checkpoint: ColbertCheckpoint, draft: Draft) -> Conversion:
    _check_flags(draft)
    base = find_base_files(checkpoint, draft)
    backbone = adopt_backbone(base, draft)
    tokenizer = None
    with draft.refusals.collecting():
        tokenizer = read_tokenizer(base, backbone, draft)
    trainer = trainer_of(checkpoint, tokenizer.backend if tokenizer else None)
    adopt_options(checkpoint, trainer, backbone, draft)
    if tokenizer:
        with draft.refusals.collecting():
            tokenizer = as_trained(tokenizer, base, checkpoint, trainer, draft)
            layout.add_settings(adopt_tokenizer(tokenizer, base, backbone, draft), draft)

    rules = list(flatten(backbone_rules(backbone, draft.settings, checkpoint.tensors)))
    if PROJECTION in checkpoint.tensors:
        rules.append(move(PROJECTION, PROJECTION, shape=("dim", "hidden_size")))
        with draft.refusals.collecting():
            layout.add_projection(checkpoint.tensors[PROJECTION], draft)
    else:
        draft.refusals.add(
            f"the projection, {PROJECTION}, is missing",
            hint="colbert-ai would fill it at random; convert a checkpoint that training saved",
        )
    absent = ("pooler",) if lacks_pooler(backbone, checkpoint.tensors) else ()
    request: ColbertRequest = {
        "version": checkpoint.version,
        "weights": checkpoint.path,
        "metadata": checkpoint.metadata_file,
        "config": base.config if base.has_own_config else None,
        "tokenizer": base.tokenizer if base.has_own_tokenizer else None,
        "overridden": list(draft.recipe.set),
        "texts": list(probes.TEXTS),
    }
    return draft.finish(
        origin=trainer.name,
        task=TASK,
        tensors=checkpoint.tensors,
        rules=rules,
        target=Target("MultiVectorEncoder", absent_modules=absent, library="sentence-transformers"),
        reference=Reference(COLBERT, "colbert.encoder", request),
    )


def _check_flags(draft: Draft) -> None:
    recipe = draft.recipe
    draft.refuse_part()
    if recipe.task not in (None, TASK):
        raise UsageError(f"--task {recipe.task} does not fit ColBERT, whose task is {TASK}")
    if not recipe.wants_tokenizer:
        raise UsageError("ColBERT cannot go without a tokenizer: its markers are tokens")
