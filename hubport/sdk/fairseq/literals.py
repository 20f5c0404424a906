"""Config strings that fairseq hands to `eval`, read without running them."""

import ast
from typing import Any

from hubport.errors import Refusals, SourceError
from hubport.sources.fairseq import FairseqCheckpoint

EVALUATED = (
    "adam_betas",
    "conv_aggregator_layers",
    "conv_feature_layers",
    "latent_temp",
    "log_keys",
    "loss_weights",
    "wer_args",
)
"""What some version of fairseq evaluates on its way to a speech model, or to training one."""
LONGEST_TEXT = 2000
MOST_ITEMS = 64
TEXT_SHOWN = 60


def refuse_programs(refusals: Refusals, *checkpoints: FairseqCheckpoint) -> None:
    """Refuse each evaluated string that is no literal, whether or not hubport needs its value."""
    strings = dict.fromkeys(
        (option, text)
        for checkpoint in checkpoints
        for section in checkpoint.sections.values()
        for option in EVALUATED
        if isinstance(text := section.get(option), str) and text
    )
    for option, text in strings:
        with refusals.collecting():
            parse(option, text)


def parse(option: str, text: str) -> Any:
    """A literal, or lists that are joined and repeated, as in `[(512,10,5)] + [(512,3,2)] * 4`."""
    try:
        if len(text) > LONGEST_TEXT:
            raise ValueError
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise SourceError(
            f"{option} is {text[:TEXT_SHOWN]!r}, which fairseq would run as code",
            hint=f"hubport reads literals, and + and * of lists of up to {MOST_ITEMS} items",
        ) from None


def _value(node: ast.expr) -> Any:
    if not isinstance(node, ast.BinOp):
        return ast.literal_eval(node)
    match _value(node.left), node.op, _value(node.right):
        case list(first), ast.Add(), list(second) if len(first) + len(second) <= MOST_ITEMS:
            return first + second
        case (list(items), ast.Mult(), int(times)) | (int(times), ast.Mult(), list(items)):
            if 0 <= max(1, len(items)) * times <= MOST_ITEMS:
                return items * times
    raise ValueError
