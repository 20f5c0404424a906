"""What every reference needs, in one import that loads neither torch nor TensorFlow.

A reference is a class that takes a `Request` and has the two methods of `Original`. Its file ends
in `serve(TheClass)`, or for a torch model in `serve(devices.on_device(TheClass))`.
"""

from . import disclosures, own_inputs, text_batches
from .digests import Digest
from .recording import Batch, Output, Probe, Recording, as_array
from .serve import Original, RefusedError, serve
from .text_batches import TokenBatch
from .wire import File, Request, Texts

__all__ = [
    "Batch",
    "Digest",
    "File",
    "Original",
    "Output",
    "Probe",
    "Recording",
    "RefusedError",
    "Request",
    "Texts",
    "TokenBatch",
    "as_array",
    "disclosures",
    "own_inputs",
    "serve",
    "text_batches",
]
