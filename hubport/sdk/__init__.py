"""All that a family imports, built in or not. docs/extending.md walks through one.

- `hubport.sdk`: the family, its draft, and what the draft is finished with.
- `hubport.sdk.rules`: where each tensor goes, and what is done to it on the way.
- `hubport.sdk.architectures`: transformers' side of the models that several families become.
- `hubport.sdk.tokenizers`: the parts of which a tokenizer is made.
- `hubport.sdk.fairseq`, `.tf1`, `.keras`, `.flax`, `.pytorch`: a framework's kind of checkpoint,
  and what its families share.
- `hubport.sdk.transformers`: for sources that come with a transformers config.

A family's reference runs in another process, and imports `hubport.reference.workers` instead.
"""

from hubport.conversion import file_kinds, fine_tuning
from hubport.conversion.companions import HOW_TO_SUPPLY
from hubport.conversion.draft import Conversion, Draft, json_bytes
from hubport.conversion.labels import record_labels
from hubport.conversion.other_heads import drop_unknown_heads, unexplained
from hubport.conversion.text_files import Text, cleaned
from hubport.errors import SourceError, UsageError
from hubport.family import Family
from hubport.formats.tensor import Array, Tensor, dtype_named
from hubport.location import HUB_ID
from hubport.mapping.settings import Origin
from hubport.parity import probes
from hubport.parity.target import TARGET_FOLDER, Correction, Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import (
    COLBERT,
    ESM,
    FAIRSEQ,
    FLAX,
    PYLATE,
    TENSORFLOW,
    TORCHAUDIO,
    WAVLM,
    Runtime,
)
from hubport.sources.checkpoint import Checkpoint
from hubport.tokenization.text import are_alike, decoded, read_json, read_text

__all__ = ["Checkpoint", "Conversion", "Correction", "Draft", "Family", "SourceError", "UsageError"]
__all__ += [
    "Array",
    "Origin",
    "Tensor",
    "dtype_named",
    "file_kinds",
    "fine_tuning",
    "record_labels",
]
__all__ += ["COLBERT", "ESM", "FAIRSEQ", "FLAX", "TENSORFLOW", "TORCHAUDIO", "WAVLM"]
__all__ += ["PYLATE", "Reference", "Runtime", "Target", "probes"]
__all__ += ["Text", "are_alike", "cleaned", "decoded", "json_bytes", "read_json", "read_text"]
__all__ += ["HOW_TO_SUPPLY", "HUB_ID", "TARGET_FOLDER", "drop_unknown_heads", "unexplained"]
