"""What no rule knows and yet may go: other heads than the one that the user chose, and slots."""

import glob
import re
from collections.abc import Collection

from hubport.conversion.draft import Draft
from hubport.mapping.plan import summarised
from hubport.mapping.rules import Drop, Move, Rules, drop, flatten
from hubport.sdk.tf1.heads import Head
from hubport.sources.tf1 import Tf1Checkpoint

_CRF = re.compile(r"crf|transition", re.IGNORECASE)
_TABLE = re.compile(r"(^|/)(embeddings/|wte$)")
_NO_GRAPH = "no graph shows what the original computes with"
_ALL_HEADS = "cls/"
"""BERT's scripts keep each head in a scope below this one."""


def unknown_heads(
    checkpoint: Tf1Checkpoint, draft: Draft, encoder: Rules, head: Head, known: Rules
) -> list[Drop]:
    """Drop what no rule knows, unless it may be part of the encoder or of the chosen head.

    It may be if it shares their scope, or if the graph computes with it on the way to them.
    """
    if not (draft.recipe.task or draft.recipe.part):
        return []
    used = set(_sources([encoder, head.rules]))
    scopes = tuple({_outermost_scope(name) for name in used})
    drops = [rule for rule in flatten(known) if isinstance(rule, Drop)]
    apart = [name for name in checkpoint.weights if not name.startswith(scopes)]
    apart = [name for name in apart if name not in used and not any(d.matches(name) for d in drops)]
    needed = needed_by(checkpoint, [encoder, head.rules]) if apart else set()
    unknown = [name for name in apart if name not in needed]
    if unknown and not _is_in_graph(checkpoint, encoder):
        draft.unproved.append(f"that the model does without {summarised(unknown)}: {_NO_GRAPH}")
    if unknown and head.scope:
        _warn(checkpoint, draft, unknown, _sources(head.rules))
    return [drop(glob.escape(name), because="another head, unused here") for name in unknown]


def optimizer_slots(checkpoint: Tf1Checkpoint, draft: Draft, encoder: Rules) -> list[Drop]:
    """Those of unknown names. A mask or a difference that each weight has would look the same."""
    slots = sorted(checkpoint.slots)
    if slots and not _is_in_graph(checkpoint, encoder):
        draft.unproved.append(f"that {slots[0]} and the like are an optimizer's: {_NO_GRAPH}")
    return [drop(glob.escape(name), because="optimizer slot") for name in slots]


def needed_by(checkpoint: Tf1Checkpoint, rules: Rules) -> set[str]:
    """The variables that the graph computes with on the way to the layers that `rules` move."""
    # Any head may multiply by the word table, and is no part of the encoder for that.
    return checkpoint.graph.variables_before(n for n in _sources(rules) if not _TABLE.search(n))


def _warn(
    checkpoint: Tf1Checkpoint, draft: Draft, unknown: Collection[str], in_head: Collection[str]
) -> None:
    """A fine-tuned head has no fixed form, so what is dropped may have been part of it."""
    if crf := next(filter(_CRF.search, unknown), None):
        draft.warnings.append(
            f"{crf} looks like a CRF's and is left out. The model gives each token's scores, "
            "and their best labels can differ from those that the CRF decodes."
        )
    elif not all(map(checkpoint.graph.multiplies_by, _matrices(checkpoint, in_head))):
        draft.warnings.append(
            f"No graph shows that the head works without {', '.join(unknown)}. "
            "If those belong to it, its outputs are wrong, and parity cannot tell."
        )


def _is_in_graph(checkpoint: Tf1Checkpoint, rules: Rules) -> bool:
    return any(map(checkpoint.graph.multiplies_by, _matrices(checkpoint, _sources(rules))))


def _matrices(checkpoint: Tf1Checkpoint, names: Collection[str]) -> list[str]:
    return [n for n, tensor in checkpoint.tensors.items() if n in names and len(tensor.shape) == 2]


def _sources(rules: Rules) -> list[str]:
    return [name for rule in flatten(rules) if isinstance(rule, Move) for name in rule.sources]


def _outermost_scope(name: str) -> str:
    shared = _ALL_HEADS if name.startswith(_ALL_HEADS) else ""
    return f"{shared}{name.removeprefix(shared).partition('/')[0]}/"
