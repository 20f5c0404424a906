"""YAML from a user, in which ten lines of nested aliases can stand for billions of values."""

from typing import Any

import yaml

MOST_REPEATED = 250_000
"""How many values all the aliases of a document may stand for."""
_CHARACTERS_IN_A_VALUE = 32
"""A longer text counts as several values."""


class AliasError(yaml.MarkedYAMLError):
    """The document is valid YAML, but too large or endless once its aliases are expanded."""


class BoundedLoader(yaml.SafeLoader):
    """Counts what each alias stands for as it parses, without expanding any."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._sizes: dict[yaml.Node, int] = {}
        self._written = self._repeated = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        before = self._written + self._repeated
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            self._repeat(node, event)
        else:
            self._written += 1 + len(getattr(event, "value", "")) // _CHARACTERS_IN_A_VALUE
            self._sizes[node] = self._written + self._repeated - before
        return node

    def _repeat(self, node: yaml.Node, alias: Any) -> None:
        if node not in self._sizes:  # its end has not been read yet
            problem = f"the alias *{alias.anchor} is inside the value that it stands for"
            raise AliasError(problem=problem, problem_mark=alias.start_mark)
        self._repeated += self._sizes[node]
        if self._repeated > MOST_REPEATED:
            problem = (
                f"the aliases up to *{alias.anchor} expand to over {MOST_REPEATED:,} values; "
                "use fewer, or do not nest them"
            )
            raise AliasError(problem=problem, problem_mark=alias.start_mark)
