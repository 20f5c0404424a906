"""Checkpoints of TensorFlow 1 research code.

`checkpoint` absorbs naming drift, `graph` and `config` say what shapes cannot, and each family
has a file.
"""

from hubport.errors import SourceError
from hubport.formats.tf_bundle import Bundle
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.tensorflow.tf1.checkpoint import Checkpoint
from hubport.origins.tensorflow.tf1.files import include_saved_model
from hubport.registry import converters_of, find_converter

NAMES_SHOWN = 4


def plan(bundle: Bundle, draft: Draft) -> Conversion:
    include_saved_model(draft)
    checkpoint = Checkpoint.of(bundle, draft)
    if converter := find_converter("tf1", checkpoint):
        return converter.plan(checkpoint, draft)
    shown = ", ".join(list(checkpoint.weights)[:NAMES_SHOWN]) or "none but those of training"
    raise SourceError(
        f"{bundle.prefix.name} is a TensorFlow checkpoint of an unknown architecture; "
        f"its variables include {shown}",
        hint=f"hubport converts {', '.join(sorted(each.NAME for each in converters_of('tf1')))}",
    )
