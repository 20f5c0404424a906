"""The BERT of TF Hub and the Model Garden: its SavedModel, or else a forward pass in its place."""

from __future__ import annotations

from hubport.reference.workers.wire import File, TensorFlowRequest


class ModelGardenRequest(TensorFlowRequest):
    saved_model: File | None
    """The folder of a TF2 SavedModel, whose graph then runs."""
