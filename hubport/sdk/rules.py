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
from hubport.mapping.plan import NAMES_SHOWN, patterns_of
from hubport.mapping.rules import (
    Drop,
    Duplicate,
    Move,
    Rule,
    Rules,
    drop,
    duplicate,
    fill,
    flatten,
    identity,
    linear,
    module,
    move,
    norm,
    repeat,
    under,
)

__all__ = ["Drop", "Duplicate", "Move", "Rule", "Rules", "drop", "duplicate", "fill", "move"]
__all__ += ["flatten", "identity", "linear", "module", "norm", "repeat", "under"]
__all__ += ["Operation", "append_constant", "blockwise", "cast", "concatenate", "constant"]
__all__ += ["in_turn", "permute", "reshape", "row_range", "split", "transpose", "unchanged"]
__all__ += ["NAMES_SHOWN", "patterns_of"]
