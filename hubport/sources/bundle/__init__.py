"""Bundles: `init_kwargs` with a `model_state_dict`, as one file or as a converted folder."""
