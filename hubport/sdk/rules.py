"""Where each tensor goes, and what is done to it on the way.

A family gives `Draft.finish` a list of rules, nested as deeply as reads well. `move` makes a target
of a source, `fill` makes one of nothing, and `drop` and `duplicate` account for a source that is
not needed. The operations are lazy: none reads a value before the result is written.
"""

from hubport.mapping.operations import (
    Operation,
    append_constant,
    blockwise,
    cast,
    concatenate,
    constant,
    in_turn,
    permute,
    reshape,
    row_range,
    split,
    transpose,
    unchanged,
)
from hubport.mapping.rules import (
    Move,
    Rule,
    Rules,
    drop,
    duplicate,
    fill,
    identity,
    linear,
    module,
    move,
    norm,
    repeat,
    under,
)

__all__ = ["Move", "Rule", "Rules", "drop", "duplicate", "fill", "move"]
__all__ += ["identity", "linear", "module", "norm", "repeat", "under"]
__all__ += ["Operation", "append_constant", "blockwise", "cast", "concatenate", "constant"]
__all__ += ["in_turn", "permute", "reshape", "row_range", "split", "transpose", "unchanged"]
