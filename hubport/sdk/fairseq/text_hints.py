"""What the reference must be told about text, where the checkpoint does not record it."""

from dataclasses import dataclass
from typing import Any

from hubport.conversion.draft import Draft, Hint


@dataclass(frozen=True)
class TextHint:
    key: str
    flags: dict[str, Any]
    """They take the place of the checkpoint's own, under the names that fairseq gives them."""
    doubt: str

    def offer(self, draft: Draft) -> str:
        """Return its key in `draft`. The two sides of a translation share one if they agree."""
        hint = Hint(self.flags, self.doubt)
        key = self.key if draft.hints.get(self.key, hint) == hint else f"target {self.key}"
        draft.hint(key, self.flags, self.doubt)
        return key
