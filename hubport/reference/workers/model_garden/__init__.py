"""The BERT of TF Hub and the Model Garden: its SavedModel, or else a forward pass in its place."""
