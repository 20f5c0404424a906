"""What a family of Flax checkpoints needs."""

from hubport.reference.workers.transformers.searches import NOT_IN_FLAX
from hubport.reference.workers.wire import FlaxRequest
from hubport.sources.flax import FlaxCheckpoint

__all__ = ["NOT_IN_FLAX", "FlaxCheckpoint", "FlaxRequest"]
