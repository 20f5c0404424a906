"""The heads that no class knows, which an explicit `--task` or `--part` leaves behind."""

import re
from collections.abc import Collection
from glob import escape

from hubport.conversion.draft import Draft
from hubport.mapping.plan import NAMES_SHOWN
from hubport.mapping.rules import Drop, Move, Rules, drop, flatten


def unexplained(names: Collection[str], rules: Rules) -> list[str]:
    """Those of `names` that none of the `rules` uses or drops."""
    every = list(flatten(rules))
    used = {name for rule in every if isinstance(rule, Move) for name in rule.sources}
    drops = [rule for rule in every if isinstance(rule, Drop)]
    return sorted(n for n in names if n not in used and not any(rule.matches(n) for rule in drops))


def drop_unknown_heads(
    draft: Draft, names: Collection[str], *, has_graph: bool = False
) -> list[Drop]:
    """`names` lie outside the encoder and the chosen head.

    Only a reference that runs the original's own graph shows that the model does without them.
    """
    flag = "--task" if draft.recipe.task else "--part" if draft.recipe.part else None
    if not (flag and names):
        return []
    modules = list(dict.fromkeys(re.sub(r"[./][^./]*$", "", name) for name in sorted(names)))
    listed = ", ".join(modules[:NAMES_SHOWN]) + (" and more" if len(modules) > NAMES_SHOWN else "")
    draft.notes.append(f"{flag} leaves out what lies beside the encoder: {listed}.")
    if not has_graph:  # they may feed the head, or even the encoder, as a learned prefix does
        draft.unproved.append(f"that the converted model was trained to work without {listed}")
    return [drop(escape(name), because=f"another head, left out by {flag}") for name in names]
