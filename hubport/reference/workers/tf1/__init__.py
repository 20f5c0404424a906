"""TensorFlow 1 research code: a checkpoint's own graph, or else a forward pass in its place.

A family's reference describes its variables as `Landmarks`, and ends in `serve_graph(LANDMARKS)`.
Importing this package imports TensorFlow.
"""

from ..tensorflow.text_inputs import POSITIONS, TYPES, WORDS
from . import heads
from .config import Config
from .forward import Encoder, Forward, attend, join_heads, split_heads
from .google_bert import GoogleBert
from .landmarks import Landmarks
from .original import serve_graph
from .variables import Variables, tf

__all__ = [
    "POSITIONS",
    "TYPES",
    "WORDS",
    "Config",
    "Encoder",
    "Forward",
    "GoogleBert",
    "Landmarks",
    "Variables",
    "attend",
    "heads",
    "join_heads",
    "serve_graph",
    "split_heads",
    "tf",
]
