"""Where each tensor goes, and what is done to it on the way.

A family gives `Draft.finish` a list of rules, nested as deeply as reads well. `move` makes a target
of a source, `fill` makes one of nothing, and `drop` and `duplicate` account for a source that is
not needed. The operations are lazy: none reads a value before the result is written.
"""

from hubport.mapping.operations import *  # noqa: F403
from hubport.mapping.plan import resolve_roles as resolve_roles
from hubport.mapping.plan import summarised as summarised
from hubport.mapping.rules import *  # noqa: F403
