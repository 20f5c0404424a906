"""fairseq's `TransformerEncoder` and `TransformerDecoder`, whose names transformers mostly kept."""

from dataclasses import dataclass
from typing import Literal

from hubport.architectures.bart import PROJECTIONS
from hubport.conversion.draft import Draft
from hubport.formats.tensor import Tensor
from hubport.mapping.operations import append_constant, constant, in_turn, row_range
from hubport.mapping.rules import Rules, drop, fill, module, move, repeat
from hubport.sdk.fairseq import layers
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import Dictionary

FIRST_POSITION = Dictionary.pad + 1
DEFAULT_POSITIONS = 1024

INEXPRESSIBLE = {
    "adaptive_softmax_cutoff": "makes the output an adaptive softmax",
    "adaptive_input": "splits the embedding by frequency",
    "character_embeddings": "builds embeddings from characters",
    "quant_noise_pq": "adds a projection after the embeddings",
    "cross_self_attention": "joins the two attentions of the decoder",
    "no_cross_attention": "leaves out the attention to the encoder",
    "base_layers": "adds layers of experts",
    "moe_freq": "adds layers of experts",
    "scale_attn": "adds a norm after the attention",
    "scale_fc": "adds a norm inside the feed-forward block",
    "scale_heads": "scales each attention head",
    "scale_resids": "scales the residual",
    "alibi": "biases attention by distance",
    "encoder_xformers_att_config": "replaces the attention",
    "decoder_xformers_att_config": "replaces the attention",
}
LEFTOVERS: Rules = [
    layers.BOOKKEEPING,
    drop("*.embed_positions.weights", because="cached sinusoids, which fairseq computes anew"),
]


@dataclass(frozen=True)
class Stack:
    """The sizes and rules of a checkpoint's encoder or decoder."""

    checkpoint: FairseqCheckpoint
    name: Literal["encoder", "decoder"]

    @property
    def embedding(self) -> str:
        return f"{self.name}.embed_tokens.weight"

    @property
    def rows(self) -> int:
        return self.checkpoint.shape(self.embedding, rank=2)[0]

    @property
    def width(self) -> int:
        return self.checkpoint.shape(f"{self.name}.layers.0.fc1.weight", rank=2)[1]

    @property
    def inner_width(self) -> int:
        return self.checkpoint.shape(f"{self.name}.layers.0.fc1.weight", rank=2)[0]

    @property
    def depth(self) -> int:
        return len(self.checkpoint.children(f"{self.name}.layers"))

    def has(self, module: str) -> bool:
        return module in self.checkpoint.children(self.name)

    @property
    def is_pre_norm(self) -> bool:
        option = f"{self.name}_normalize_before"
        return bool(self.checkpoint.model.get(option, self.has("layer_norm")))

    @property
    def positions(self) -> Literal["learned", "sinusoidal", "none"]:
        if self._table in self.checkpoint.tensors:
            return "learned"
        options = self.checkpoint.model
        if options.get("no_token_positional_embeddings"):
            return "none"
        # A table that should be there and is not, is then reported as missing.
        return "learned" if options.get(f"{self.name}_learned_pos") else "sinusoidal"

    @property
    def max_length(self) -> int:
        if self.positions == "learned":
            return self.checkpoint.shape(self._table, rank=2)[0] - FIRST_POSITION
        option = "max_source_positions" if self.name == "encoder" else "max_target_positions"
        options = self.checkpoint.model
        default = layers.count_option(options, "tokens_per_sample", DEFAULT_POSITIONS)
        return layers.count_option(options, option, default)

    @property
    def _table(self) -> str:
        return f"{self.name}.embed_positions.weight"

    def layer_rules(self, scope: str = "") -> Rules:
        """Each module keeps its name as its role, under `scope`."""
        attentions = ["self_attn"]
        if self.name == "decoder" and self.checkpoint.children("encoder"):
            attentions.append("encoder_attn")
        names = [f"{attention}.{name}" for attention in attentions for name in PROJECTIONS]
        names += [f"{attention}_layer_norm" for attention in attentions]
        layer = [module(name, name) for name in (*names, "fc1", "fc2", "final_layer_norm")]
        source, role = self.name + ".layers.{n}", scope + "layers.{n}"
        return repeat(self.depth, source, role, [layer, layers.FAST_PATH_COPIES])

    def position_table(self, target: str, *, length: int, first_row: int) -> Rules:
        """A table for `length` positions, of which the class looks up the first in `first_row`."""
        skipped, count = FIRST_POSITION - first_row, length + first_row

        def from_first_row(table: Tensor) -> Tensor:
            return row_range(table, skipped, table.shape[0] - skipped)

        if self.positions == "none":
            zeros = constant((count, self.width), layers.FLOAT32)
            return [fill(target, zeros, because="zeros: the model has no positions")]
        if self.positions == "sinusoidal":
            sinusoids = layers.sinusoids(length + FIRST_POSITION, self.width, Dictionary.pad)
            return [fill(target, from_first_row(sinusoids), because="fairseq's sinusoids")]
        # The class has one length for both of its tables.
        padding = [append_constant(0, length - self.max_length)] if length > self.max_length else []
        return [move(self._table, target, in_turn(from_first_row, *padding))]


def shares_all(checkpoint: FairseqCheckpoint) -> bool:
    return bool(checkpoint.model.get("share_all_embeddings", "bart" in checkpoint.architecture))


def ties_output(checkpoint: FairseqCheckpoint) -> bool:
    return shares_all(checkpoint) or bool(checkpoint.model.get("share_decoder_input_output_embed"))


def check_options(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    """Refuse at once the options in `INEXPRESSIBLE`, as they change which tensors there are."""
    layers.refuse_options(draft, checkpoint.model, INEXPRESSIBLE)
    draft.refusals.raise_if_any()


def record_dropouts(checkpoint: FairseqCheckpoint, draft: Draft, **options: str) -> None:
    """Record the dropouts. `options` give fairseq's for each config key of another name."""
    defaults = {"dropout": 0.1, "attention_dropout": 0.0, "activation_dropout": 0.0}
    table = {
        key: (key, default) for key, default in defaults.items() if key not in options.values()
    }
    table |= {key: (option, defaults.get(option, 0.0)) for key, option in options.items()}
    # fairseq falls back on the old name wherever the new one is zero or unset.
    if checkpoint.model.get("relu_dropout") and not checkpoint.model.get("activation_dropout"):
        table["activation_dropout"] = ("relu_dropout", 0.0)
    layers.record_options(draft, checkpoint.model, table)
