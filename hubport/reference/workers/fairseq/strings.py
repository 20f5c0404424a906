"""The strings of a fairseq config as data: fairseq would evaluate some, and omegaconf look up."""

import ast
import re
import sys
from typing import Any

from ..serve import RefusedError

MOST_ITEMS = 64
TEXT_SHOWN = 60
_LINK = re.compile(r"\$\{[\w.]+\}")


def evaluate_only_literals(*plugins: str) -> None:
    """Shadow the built-in `eval` with `literal` in each module of fairseq and its `plugins`."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in ("fairseq", *plugins) and module is not None:
            vars(module)["eval"] = literal


def literal(text: object) -> Any:
    """A literal, or lists that are joined and repeated, as in `[(512,10,5)] + [(512,3,2)] * 4`."""
    if not isinstance(text, str):
        raise TypeError("only text can be evaluated")  # as from `eval`, and fairseq catches it
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise RefusedError(
            f"the config holds {text[:TEXT_SHOWN]!r}, which is not a literal, "
            "and which fairseq would run as code"
        ) from error


def _value(node: Any) -> Any:
    if not isinstance(node, ast.BinOp):
        return ast.literal_eval(node)
    left, right = _value(node.left), _value(node.right)
    if isinstance(node.op, ast.Mult):
        items, times = (right, left) if isinstance(left, int) else (left, right)
        if isinstance(items, list) and max(1, len(items)) * times <= MOST_ITEMS:
            return items * times
    if isinstance(node.op, ast.Add) and isinstance(left, list) and len(left + right) <= MOST_ITEMS:
        return left + right
    raise ValueError


def without_lookups(config: Any) -> Any:
    """A link to another option stays. The likes of `${env:HOME}` become plain text."""
    if isinstance(config, dict):
        return {key: without_lookups(value) for key, value in config.items()}
    if isinstance(config, (list, tuple)):
        return type(config)(map(without_lookups, config))
    is_lookup = isinstance(config, str) and "${" in config and not _LINK.fullmatch(config)
    return config.replace("$", "") if is_lookup else config
