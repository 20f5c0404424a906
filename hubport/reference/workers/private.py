"""The private names that workers use of libraries that no runtime pins.

Each has a test in tests/test_private.py. See `hubport.private` for the rest of hubport.
"""

from __future__ import annotations

import pickle
from typing import Any

PythonUnpickler = pickle._Unpickler
"""Its `dispatch` and `stack` let a subclass replace instructions. The one in C has neither."""


def generation_defaults(generation_config: Any) -> dict[str, Any]:
    """What `generate` takes a setting of None to be. Version 4 has no None, and no such method."""
    return dict(getattr(generation_config, "_get_default_generation_params", dict)())


def unsaved_tensors(model: Any) -> frozenset[str]:
    """The names that `save_pretrained` leaves out, which otherwise only a saved file shows."""
    return frozenset(model._keys_to_ignore_on_save or ())
