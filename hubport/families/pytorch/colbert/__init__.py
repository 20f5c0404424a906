"""ColBERT: `.dnn` files and folders of each of its trainers, as one folder for every library."""

from typing import TYPE_CHECKING

from hubport.sdk import (
    COLBERT,
    Conversion,
    Draft,
    Family,
    Reference,
    Runtime,
    SourceError,
    Target,
    UsageError,
    probes,
)
from hubport.sdk.pytorch import TorchCheckpoint
from hubport.sdk.rules import move

from . import layout
from .backbones import Backbone, adopt_backbone, backbone_rules, lacks_pooler
from .base_model import BaseFiles, find_base_files
from .checkpoint import PROJECTION, ColbertCheckpoint, is_colbert, read_dnn, read_folder
from .options import adopt_options
from .tokenizer import adopt_tokenizer, as_trained, read_tokenizer
from .trainers import Trainer, trainer_of

if TYPE_CHECKING:
    from .reference import ColbertRequest

TASK = "sentence-similarity"


def _plan(saved: TorchCheckpoint, draft: Draft) -> Conversion:
    checkpoint = (read_folder if saved.is_folder else read_dnn)(saved, draft)
    if PROJECTION not in checkpoint.tensors and (files := saved.layers_beside()):
        raise SourceError(
            f"this is a ColBERT whose projection is in a second file, {', '.join(files)}",
            hint=f"add its matrix to the weights in {saved.path.name} as {PROJECTION}, "
            "where colbert-ai reads it",
        )
    check_flags(draft)
    base = find_base_files(checkpoint, draft)
    backbone = adopt_backbone(base, draft)
    tokenizer = None
    with draft.refusals.collecting():
        tokenizer = read_tokenizer(base, backbone, draft)
    trainer = trainer_of(checkpoint, tokenizer.backend if tokenizer else None)
    adopt_options(checkpoint, trainer, backbone, draft)
    if tokenizer:
        with draft.refusals.collecting():
            tokenizer = as_trained(tokenizer, checkpoint, trainer, draft)
            layout.add_settings(adopt_tokenizer(tokenizer, backbone, draft), draft)

    return finish(
        checkpoint, base, backbone, trainer, draft, (COLBERT, f"{__name__}.reference.encoder")
    )


def finish(
    checkpoint: ColbertCheckpoint,
    base: BaseFiles,
    backbone: Backbone,
    trainer: Trainer,
    draft: Draft,
    reference: tuple[Runtime, str],
) -> Conversion:
    rules = list(backbone_rules(backbone, draft.settings, checkpoint.tensors))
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
        reference=Reference(*reference, request, from_disk="copied"),
    )


def check_flags(draft: Draft) -> None:
    recipe = draft.recipe
    draft.refuse_part()
    if recipe.task not in (None, TASK):
        raise UsageError(f"--task {recipe.task} does not fit ColBERT, whose task is {TASK}")
    if not recipe.wants_tokenizer:
        raise UsageError("ColBERT cannot go without a tokenizer: its markers are tokens")


FAMILY = Family(
    name="colbert",
    reads=TorchCheckpoint,
    matches=is_colbert,
    plan=_plan,
    refines=("transformers",),
    switches={"do_lower_case": "the tokenizer lower-cases its text"},
    takes="v1 .dnn and v2 folders, also of ColBERT-X and PLAID-X",
    becomes="one layout for colbert-ai, PyLate, sentence-transformers and AutoModel",
    reference="colbert-ai 0.2.22, with text prepared as the trainer's own code does",
    page="colbert.md",
)
