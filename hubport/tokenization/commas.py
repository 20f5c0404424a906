"""Numbers before a comma, for an original that cuts a piece such as `3,` in two afterwards.

A pipeline segments only once, and barring those pieces is not enough: `2023,` would then end in
`23`, where the original has `3`. So the texts in which such a piece wins the first segmentation
are worked out here, and become a pattern that cuts around it. Any digit of a number may decide
that, so only the nearest are taken into account.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import product
from string import digits

from hubport.tokenization.sentencepiece import SPACE
from hubport.tokenization.steps import Step, literal, longest_of, one_of, split

MOST_DIGITS = 4
_MOST_CHARACTERS = 6
_GROUP = 3
"""How many digits follow a comma that separates thousands."""
_UP_TO_COMMA = re.compile(r"(?<=\d,).*")


def cuts_at_commas(scores: Mapping[str, float], recut: Collection[str]) -> list[Step]:
    """`scores` are those of a unigram model, and `recut` its pieces that lose their comma."""
    model = _Unigram(scores)
    starts = defaultdict(list)
    for piece in sorted(recut):
        for before, unless in model.contexts("", piece):
            if model.takes(before, piece):
                rivals = model.rivals(before + piece)
                losses = tuple(after for after in rivals if not model.takes(before, piece, after))
                starts[piece, len(before), unless, losses].append(before)
    patterns = [
        literal(piece)
        + (f"(?<={longest_of(befores)}{literal(piece)})" if length else "")
        + (f"(?<!{one_of(unless)}.{{{length + len(piece)}}})" if unless else "")
        + (rf"(?!{longest_of(losses)}(?!\d))" if losses else "")
        for (piece, length, unless, losses), befores in starts.items()
    ]
    # The lookahead spares most text the many alternatives.
    around = split(rf"(?={longest_of(recut)})(?:{'|'.join(patterns)})", "Isolated")
    return [around] if patterns else []


class _Unigram:
    def __init__(self, scores: Mapping[str, float]) -> None:
        self._scores = scores
        self._best = cache(self._best_score)
        self._preceding: defaultdict[str, set[str]] = defaultdict(set)
        """For the end of a piece, the characters that stand before it in some piece."""
        self._across_commas: defaultdict[str, set[str]] = defaultdict(set)
        """For the start of a piece up to a comma within it, what follows that."""
        for piece in (each for each in scores if not each[-1].isalpha()):
            for at in range(1, len(piece)):
                for end in (piece[at:], _UP_TO_COMMA.sub("", piece[at:])):
                    self._preceding[end].add(piece[at - 1])
                if piece[at - 1] == ",":
                    self._across_commas[piece[:at]].add(piece[at:])

    def takes(self, before: str, piece: str, after: str = "") -> bool:
        """Whether the best segmentation of these three has `piece` in its place."""
        with_piece = self._best(before) + self._scores[piece] + self._best(after)
        return math.isclose(with_piece, self._best(before + piece + after), rel_tol=1e-12)

    def contexts(self, before: str, piece: str) -> Iterator[tuple[str, str]]:
        """Texts that may precede `piece`, each with the characters that make it a longer one.

        After any other character, no piece reaches into it, or else it has reached its limit.
        """
        text = before + piece
        reaching = (self._preceding.get(text[:end], ()) for end in range(1, len(text) + 1))
        further = set().union(*reaching) if len(text) < _MOST_CHARACTERS else set()
        if sum(map(str.isdigit, text)) >= MOST_DIGITS:
            further &= {SPACE}
        yield before, "".join(sorted(further))
        for character in sorted(further):
            yield from self.contexts(character + before, piece)

    def rivals(self, text: str) -> list[str]:
        """What may follow `text` so that a piece such as `5,000` competes for its comma."""
        tails = (self._across_commas.get(text[at:], ()) for at in range(len(text)))
        return sorted(
            {
                tail + "".join(more)
                for tail in set().union(*tails)
                for count in range(max(0, _GROUP - len(tail)) + 1 if tail.isdigit() else 1)
                for more in product(digits, repeat=count)
            }
        )

    def _best_score(self, text: str) -> float:
        ends = (at for at in range(len(text)) if text[at:] in self._scores)
        paths = (self._best(text[:at]) + self._scores[text[at:]] for at in ends)
        return max(paths, default=-math.inf) if text else 0.0
