"""Putting off the import of functions that the frameworks import and parity never calls.

transformers, sentence-transformers and colbert-ai take a few from scipy and sklearn, for losses,
metrics and clustering. That costs each side about a second. Each is imported if it is called.
"""

from __future__ import annotations

import builtins
import sys
from contextlib import contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Callable, Iterator

_FUNCTIONS = {
    "scipy.cluster.hierarchy": {"fcluster", "linkage"},
    "scipy.optimize": {"linear_sum_assignment"},
    "scipy.stats": {"pearsonr", "spearmanr"},
    "sklearn.metrics": {
        *("average_precision_score", "dcg_score", "f1_score"),
        *("matthews_corrcoef", "ndcg_score", "pairwise_distances"),
    },
}


@contextmanager
def putting_off_unused_imports() -> Iterator[None]:
    """Only a `from … import` that takes nothing but such functions is put off.

    The stand-ins outlive the block, so this is for hubport's own processes, and not for a caller's.
    """
    real = builtins.__import__

    def import_or_put_off(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        is_unused = fromlist and not level and _FUNCTIONS.get(name, set()).issuperset(fromlist)
        if not is_unused or name in sys.modules:
            return real(name, globals, locals, fromlist, level)
        return SimpleNamespace(**{each: _imported_when_called(name, each) for each in fromlist})

    builtins.__import__ = import_or_put_off
    try:
        yield
    finally:
        builtins.__import__ = real


def _imported_when_called(module: str, function: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: getattr(import_module(module), function)(*args, **kwargs)
