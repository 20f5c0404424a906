"""What a family tells the search, and what the search answers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hubport.errors import SourceError

TENSORS_SHOWN = 4

Shapes = Mapping[str, tuple[int, ...]]
Layout = Mapping[str, Sequence[str]]
"""A family's usual names by their place in a transformer: the weight's, then the bias's.

| Places | |
|---|---|
| `words`, `positions`, `types`, `embedding_norm`, `widening` | before the layers |
| those of `LAYER` | with `{n}`, or with `{group}` and `{inner}` where layers share weights |
| `final_norm` | after layers that normalise first |
| `lm.dense`, `lm.norm`, `lm.output`, `lm.bias` | the head that predicts tokens |
| `pooler`, `sentences` | BERT's other heads |
| `logits`, `logits_by_row` | any other linear layer on top, with `{head}` for its name |
| `detector.dense`, `detector.logits` | a head of two layers with one output for each token |
| `generator.` and any of these | a second encoder, which has the head that predicts tokens |
| `spare` | any tensors that are saved and never read |
"""

PROJECTIONS = ("query", "key", "value")
LAYER = (*PROJECTIONS, "attention_output", "attention_norm", "up", "down", "feed_forward_norm")


@dataclass(frozen=True)
class Doubt:
    """Tensors that fit several places."""

    tensors: Sequence[str]
    guesses: Mapping[str, str]
    question: str

    def __str__(self) -> str:
        more = len(self.tensors) - TENSORS_SHOWN
        shown = ", ".join(self.tensors[:TENSORS_SHOWN]) + (f" and {more} more" if more > 0 else "")
        return f"{self.question}: {shown}"


@dataclass(frozen=True)
class Match:
    names: Mapping[str, str] = field(default_factory=dict)
    """The usual name of each tensor that is settled, by the name that it has now."""
    is_observed: bool = False
    """Whether the original's own steps show it."""
    doubts: Sequence[Doubt] = ()
    candidates: Sequence[Mapping[str, str]] = ()
    """Each answer to all the doubts, if the original can be run to choose among them."""

    @property
    def placed(self) -> set[str]:
        """The tensors that have a place, settled or not."""
        return set(self.names).union(*((*each.tensors, *each.guesses) for each in self.doubts))

    @property
    def evidence(self) -> str:
        return "what the original does with them" if self.is_observed else "their names and shapes"


class UndecidedError(SourceError):
    """Only parity can choose among the `candidates`, each of which renames some tensors."""

    def __init__(self, message: str, candidates: Sequence[Mapping[str, str]], by_hand: str) -> None:
        verified = f"a conversion that is verified tries all {len(candidates)} answers"
        super().__init__(message, hint=f"{verified}; or {by_hand}")
        self.candidates = candidates
        self.by_hand = by_hand


def scope_of(name: str) -> str:
    """A tensor's name without its last part."""
    return re.sub(r"[^./]*$", "", name)
