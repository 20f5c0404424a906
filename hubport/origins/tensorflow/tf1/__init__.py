"""Checkpoints of TensorFlow 1 research code.

`checkpoint` absorbs naming drift, `graph` and `config` say what shapes cannot, and each family
has a file.
"""

from typing import Protocol

from hubport.errors import SourceError
from hubport.formats.tf_bundle import Bundle
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.tensorflow.tf1 import albert, bert, convbert, electra, gpt2
from hubport.origins.tensorflow.tf1.checkpoint import Checkpoint
from hubport.origins.tensorflow.tf1.files import include_saved_model

NAMES_SHOWN = 4


class Family(Protocol):
    """What a family's module provides."""

    NAME: str

    def recognises(self, checkpoint: Checkpoint) -> bool: ...

    def plan(self, checkpoint: Checkpoint, draft: Draft) -> Conversion: ...


# ConvBERT keeps ELECTRA's names, and ELECTRA keeps BERT's, so the most particular comes first.
FAMILIES: tuple[Family, ...] = (gpt2, albert, convbert, electra, bert)


def plan(bundle: Bundle, draft: Draft) -> Conversion:
    include_saved_model(draft)
    checkpoint = Checkpoint.of(bundle, draft)
    for family in FAMILIES:
        if family.recognises(checkpoint):
            return family.plan(checkpoint, draft)
    shown = ", ".join(list(checkpoint.weights)[:NAMES_SHOWN]) or "none but those of training"
    raise SourceError(
        f"{bundle.prefix.name} is a TensorFlow checkpoint of an unknown architecture; "
        f"its variables include {shown}",
        hint=f"hubport converts {', '.join(sorted(family.NAME for family in FAMILIES))}",
    )
