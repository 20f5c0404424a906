"""ColBERT: v1 `.dnn` files and v2 folders, as one folder that every library reads alike."""

from pathlib import Path
from typing import Any

from hubport.errors import UsageError
from hubport.mapping.rules import flatten, move
from hubport.origins.colbert import layout
from hubport.origins.colbert.backbones import adopt_backbone, backbone_rules, lacks_pooler
from hubport.origins.colbert.base_model import find_base_files
from hubport.origins.colbert.checkpoint import (
    PROJECTION,
    Checkpoint,
    is_folder,
    read_dnn,
    read_folder,
    wrote,
)
from hubport.origins.colbert.options import adopt_options
from hubport.origins.colbert.tokenizer import adopt_tokenizer
from hubport.origins.conversion import Conversion, Draft
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import COLBERT

__all__ = ["is_folder", "plan_dnn", "plan_folder", "wrote"]

TASK = "sentence-similarity"


def plan_dnn(path: Path, saved: dict[Any, Any], draft: Draft) -> Conversion:
    return _plan(read_dnn(path, saved, draft), draft)


def plan_folder(weights: Path, draft: Draft) -> Conversion:
    return _plan(read_folder(weights, draft), draft)


def _plan(checkpoint: Checkpoint, draft: Draft) -> Conversion:
    _check_flags(draft)
    base = find_base_files(checkpoint, draft)
    backbone = adopt_backbone(base, draft)
    adopt_options(checkpoint, backbone, draft)
    with draft.refusals.collecting():
        tokenizer = adopt_tokenizer(base, backbone, draft)
        layout.add_settings(tokenizer, draft)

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
    return draft.finish(
        origin=f"ColBERT v{checkpoint.version}",
        task=TASK,
        tensors=checkpoint.tensors,
        rules=rules,
        target=Target("MultiVectorEncoder", absent_modules=absent, library="sentence-transformers"),
        reference=Reference(
            COLBERT,
            "colbert_encoder",
            {
                "version": checkpoint.version,
                "weights": checkpoint.path,
                "metadata": checkpoint.metadata_file,
                "config": base.config,
                "tokenizer": base.tokenizer,
                "overrides": draft.recipe.set,
                "texts": probes.TEXTS,
            },
        ),
    )


def _check_flags(draft: Draft) -> None:
    recipe = draft.recipe
    draft.refuse_part()
    if recipe.task not in (None, TASK):
        raise UsageError(f"--task {recipe.task} does not fit ColBERT, whose task is {TASK}")
    if not recipe.wants_tokenizer:
        raise UsageError("ColBERT cannot go without a tokenizer: its markers are tokens")
