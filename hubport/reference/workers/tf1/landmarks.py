"""What the reference knows of a family: the variables by which it finds its way in a graph.

A family's reference.py gives them, apart from the converter's mapping on purpose. If both read one
table, a mistake in it would be made on both sides, and parity would pass.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping

from .config import Config
from .forward import Encoder, Forward
from .variables import Variables


@dataclass(frozen=True)
class Landmarks:
    """Names are those of the authors' code. Patterns match scopes within the encoder's own."""

    tables: Mapping[str, str]
    """The embedding tables, by their names in the report."""
    layers: str
    """A pattern for the scopes of the layers."""
    layer_norm: str
    """In a layer, the bias of the norm that ends it, or that opens it if `final_norm` is given."""
    outputs: Mapping[str, Mapping[str, str]]
    """For each kind of head, the layers that end it and their outputs' names in transformers."""
    forward: type[Forward] = Encoder
    """What runs where the graph cannot."""
    word_bias: str | None = None
    """The last bias of the head that predicts words. None if that is only the word table."""
    word_transform: str | None = None
    """The scope of that head's dense layer and norm."""
    final_norm: str | None = None
    """The bias of the norm after the last layer, in a decoder whose layers normalise first."""
    layer_group: str | None = None
    """Where layers share weights: a pattern for the scopes that count as one layer together."""
    own_norms: str | None = None
    """A pattern for the scopes of the norms, in checkpoints whose layers share all but those."""
    word_widening: str | None = None
    """The matrix that the word table is multiplied by, where that is stored as two factors."""
    config: type[Config] = Config
    reads_padding: bool = False
    """Whether the outputs depend on the padding that follows a text, as with convolutions."""

    def layer_norms(self, variables: Variables) -> list[str]:
        """The variable that `layer_norm` names, in each scope that has one."""
        own = variables.scopes(self.own_norms) if self.own_norms else []
        return [f"{scope}/{self.layer_norm}" for scope in own or variables.scopes(self.layers)]
