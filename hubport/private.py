"""Every private name of another library that hubport uses, and why no public one serves.

Any release may move these, so each has a test in tests/test_private.py, where another test keeps
such names out of all other modules. Importing this module imports no library.

Workers cannot import hubport. What they use of unpinned libraries is in
`reference/workers/private.py`; the private names of a pinned framework, such as fairseq, stay in
its workers. Names that are part of a file format, such as `_name_or_path`, stay with its reader.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from httpx2 import Client
    from huggingface_hub import CommitOperationAdd


# Python


def has_interpreter_option(name: str) -> bool:
    """Whether `-X name` was given. `sys.flags` does not tell `-X utf8=0` from no option at all."""
    return name in sys._xoptions


# huggingface_hub


def hub_client_factory() -> Callable[[], "Client"]:
    """What makes the HTTP client. `set_client_factory` has no getter."""
    from huggingface_hub.utils import _http

    return _http._GLOBAL_CLIENT_FACTORY


def is_gitignored(addition: "CommitOperationAdd") -> bool:
    """Known after `preupload_lfs_files`, which tells of it only in its log."""
    return bool(addition._should_ignore)


# transformers


def class_names(auto_class: Any, model_type: str) -> tuple[str, ...]:
    """The classes that an Auto class loads for a model type.

    The public mappings import each class, and nothing public says which is an Auto class's own.
    """
    names = auto_class._model_mapping._model_mapping.get(model_type, ())
    return (names,) if isinstance(names, str) else tuple(names)


def generation_defaults(generation_config: Any) -> dict[str, Any]:
    """What `generate` takes a setting to be. A new GenerationConfig has None for each."""
    return dict(generation_config._get_default_generation_params())


def tieable_weights(module: Any) -> dict[str, str]:
    """Each copy with its original. `all_tied_weights_keys` is empty where the config unties."""
    return dict(getattr(module, "_tied_weights_keys", None) or {})


def allowed_unexpected(model: Any) -> frozenset[str]:
    """Patterns of the extra tensors that loading ignores. Its report leaves them out."""
    return frozenset(model._keys_to_ignore_on_load_unexpected or ())


def allowed_missing(model: Any) -> frozenset[str]:
    """Patterns of the tensors that a checkpoint may lack. Loading's report leaves them out."""
    return frozenset(model._keys_to_ignore_on_load_missing or ())


def unsaved_tensors(model: Any) -> frozenset[str]:
    """The names that `save_pretrained` leaves out, which otherwise only a saved file shows."""
    return frozenset(model._keys_to_ignore_on_save or ())


@contextmanager
def saving_every_tensor(model: Any) -> Iterator[None]:
    """`save_pretrained` has no such option, and drops them even from a given `state_dict`."""
    unsaved, model._keys_to_ignore_on_save = model._keys_to_ignore_on_save, set()
    try:
        yield
    finally:
        model._keys_to_ignore_on_save = unsaved


def attention_implementation(config: Any) -> str:
    """The one that a loaded model uses, such as `sdpa`."""
    name: str = config._attn_implementation
    return name
