"""H5 files, SavedModels and object checkpoints."""
