"""What the reference knows of each family: the variables by which it finds its way in a graph.

These names are written apart from the converter's mapping on purpose. If both read one table, a
mistake in it would be made on both sides, and parity would pass.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Mapping

from ..tensorflow.text_inputs import POSITIONS, TYPES, WORDS
from . import forward, heads
from .config import Config, Gpt2Config


@dataclass(frozen=True)
class Family:
    """Names are those of the authors' code. Patterns match scopes within the encoder's own."""

    tables: Mapping[str, str]
    """The embedding tables, by their names in the report."""
    layers: str
    """A pattern for the scopes of the layers."""
    layer_norm: str
    """In a layer, the bias of the norm that ends it, or that opens it if `final_norm` is given."""
    outputs: Mapping[str, Mapping[str, str]]
    """For each kind of head, the layers that end it and their outputs' names in transformers."""
    forward: type[forward.Forward]
    """What runs where the graph cannot."""
    word_bias: str | None = None
    """The last bias of the head that predicts words. None if that is only the word table."""
    word_transform: str | None = None
    """The scope of that head's dense layer and norm."""
    final_norm: str | None = None
    """The bias of the norm after the last layer, in a decoder whose layers normalise first."""
    layer_group: str | None = None
    """Where layers share weights: a pattern for the scopes that count as one layer together."""
    config: type[Config] = Config
    has_electra_hparams: bool = False
    """Whether a hparams.json holds the options of ELECTRA's scripts, and is not a config."""
    has_convolutions: bool = False
    """Whether half of the heads convolve. Those read the padding."""


BERT = Family(
    tables={
        WORDS: "embeddings/word_embeddings",
        POSITIONS: "embeddings/position_embeddings",
        TYPES: "embeddings/token_type_embeddings",
    },
    layers=r"encoder/layer_\d+",
    layer_norm="output/LayerNorm/beta",
    outputs={
        "none": {heads.POOLER: "pooler_output"},
        "pretraining": {
            heads.WORDS: "prediction_logits",
            heads.SENTENCES: "seq_relationship_logits",
        },
        "masked-lm": {heads.WORDS: "logits"},
        "linear": {heads.LINEAR: "logits"},
        "squad": {heads.SQUAD: "logits"},
    },
    forward=forward.GoogleBert,
    word_bias="cls/predictions/output_bias",
    word_transform="cls/predictions/transform",
)
ALBERT = replace(
    BERT,
    layers=r"encoder/transformer/group_\d+/inner_group_\d+",
    layer_norm="LayerNorm_1/beta",
    layer_group=r"encoder/transformer/group_0/inner_group_\d+",
    outputs={
        **BERT.outputs,
        "pretraining": {heads.WORDS: "prediction_logits", heads.SENTENCES: "sop_logits"},
    },
    forward=forward.Albert,
)
ELECTRA = replace(
    BERT,
    outputs={
        **BERT.outputs,
        "discriminator": {heads.REPLACED: "logits"},
        "squad": dict(zip(heads.SPAN_ENDS, ("start_logits", "end_logits"))),
    },
    forward=forward.Encoder,
    word_bias="generator_predictions/output_bias",
    word_transform="generator_predictions",
    has_electra_hparams=True,
)
CONVBERT = replace(ELECTRA, forward=forward.ConvBert, has_convolutions=True)
GPT2 = Family(
    tables={WORDS: "wte", POSITIONS: "wpe"},
    layers=r"h\d+",
    layer_norm="ln_1/b",
    final_norm="ln_f/b",
    outputs={"none": {}, "causal-lm": {heads.WORDS: "logits"}},
    forward=forward.Gpt2,
    config=Gpt2Config,
)

FAMILIES = {"bert": BERT, "albert": ALBERT, "electra": ELECTRA, "convbert": CONVBERT, "gpt2": GPT2}
