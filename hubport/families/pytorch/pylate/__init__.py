"""A folder that PyLate saved, in the layout that hubport gives every ColBERT."""

from hubport.families.pytorch import colbert, transformers
from hubport.families.pytorch.colbert.backbones import adopt_backbone
from hubport.families.pytorch.colbert.base_model import find_base_files
from hubport.families.pytorch.colbert.layout import add_settings
from hubport.families.pytorch.colbert.options import adopt_options
from hubport.families.pytorch.colbert.tokenizer import read_tokenizer
from hubport.families.pytorch.colbert.trainers import EXPANDS
from hubport.sdk import PYLATE, Conversion, Draft, Family
from hubport.sdk.pytorch import TorchCheckpoint

from .folder import TRAINER, PyLateFolder, is_pylate
from .tokenizer import adopt_tokenizer


def _plan(saved: TorchCheckpoint, draft: Draft) -> Conversion:
    if draft.recipe.task == "feature-extraction":  # the encoder alone
        return transformers.FAMILY.plan(saved, draft)
    colbert.check_flags(draft)
    folder = PyLateFolder.read(saved, draft)
    base = find_base_files(folder.as_colbert(scope=""), draft)
    backbone = adopt_backbone(base, draft)
    checkpoint = folder.as_colbert(backbone.architecture.scope)
    if folder.settings.get(EXPANDS) is False:
        draft.settings.record("checkpoint", **{EXPANDS: False})
    adopt_options(checkpoint, TRAINER, backbone, draft)
    with draft.refusals.collecting():
        tokenizer = read_tokenizer(base, backbone, draft)
        add_settings(adopt_tokenizer(tokenizer, backbone, folder, draft), draft)
    draft.request["projection"] = folder.projection_file
    reference = PYLATE, f"{__name__}.reference"
    return colbert.finish(checkpoint, base, backbone, TRAINER, draft, reference)


FAMILY = Family(
    name="pylate",
    reads=TorchCheckpoint,
    matches=is_pylate,
    plan=_plan,
    refines=("colbert", "transformers"),
    switches=colbert.FAMILY.switches,
    takes="a ColBERT that PyLate saved",
    becomes=colbert.FAMILY.becomes,
    reference=PYLATE.description,
    page="colbert.md#pylate",
)
