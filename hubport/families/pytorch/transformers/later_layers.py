"""Layers that follow an encoder and are stored in files of their own."""

import re

from hubport.sdk import Draft, SourceError
from hubport.sdk.pytorch import TorchCheckpoint

_ENCODER_ALONE = "--task feature-extraction converts the encoder alone"


def refuse_later_layers(checkpoint: TorchCheckpoint, draft: Draft, *, is_bare: bool) -> None:
    """Without them the encoder would pass, and give other embeddings than its authors' model."""
    folder = checkpoint.path.parent
    if (folder / "modules.json").is_file():
        draft.notes.append("Only the encoder is converted, without the steps in modules.json.")
    files = ", ".join(checkpoint.layers_beside(draft.settings.get("hidden_size")))
    if not files:
        return
    if draft.recipe.task:
        draft.notes.append(f"The weights in {files} are left out.")
        return
    if (folder / "modules.json").is_file():
        raise SourceError(
            f"the weights in {files} belong to this model, and have no place in "
            "a class of transformers",
            hint=_ENCODER_ALONE,
        )
    if not is_bare and re.search("For[A-Z]|Head", str(draft.settings.get("architectures"))):
        draft.warnings.append(f"The layer in {files} is no part of the class, and is left out.")
        return
    raise SourceError(
        f"a projection, such as a ColBERT's, is in a second file, {files}",
        hint=f"for a ColBERT, add it to the encoder's weights as linear.weight; {_ENCODER_ALONE}",
    )
