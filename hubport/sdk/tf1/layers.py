"""The rules and settings that BERT and its descendants share."""

import numpy as np

from hubport.architectures.bert import WIDTH
from hubport.formats.tensor import Tensor
from hubport.mapping.operations import Operation, transpose, unchanged
from hubport.mapping.rules import Rule, Rules, move, under
from hubport.sdk.tf1.config import HEADS, Config
from hubport.sources.tf1 import Tf1Checkpoint, within

WORDS = "embeddings/word_embeddings"
LAYER_NORM_EPSILON = 1e-12


def scoped(source: str, target: str, *rules: Rule | Rules) -> list[Rule]:
    """`under`, for TensorFlow's scopes."""
    return under(source, target, rules, separator="/")


def dense(source: str, role: str) -> list[Rule]:
    """Move a dense layer, whose kernel is stored as [in, out], to a role."""
    return [
        move(f"{source}/kernel", f"{role}.weight", transpose),
        move(f"{source}/bias", f"{role}.bias"),
    ]


def norm(source: str, role: str) -> list[Rule]:
    """Move a layer norm's gamma and beta to a role."""
    return [move(f"{source}/gamma", f"{role}.weight"), move(f"{source}/beta", f"{role}.bias")]


PROJECTIONS = [dense(role, role) for role in ("query", "key", "value")]
AROUND_ATTENTION: Rules = [
    dense("attention/output/dense", "attention_output"),
    norm("attention/output/LayerNorm", "attention_norm"),
    norm("output/LayerNorm", "feed_forward_norm"),
]
FEED_FORWARD: Rules = [dense("intermediate/dense", "up"), dense("output/dense", "down")]
LAYER: Rules = [scoped("attention/self", "", PROJECTIONS), AROUND_ATTENTION, FEED_FORWARD]


def embeddings(
    checkpoint: Tf1Checkpoint, config: Config, scope: str, *, words: Rule | None = None
) -> list[Rule]:
    """Record the sizes of the tables in `scope`, and return the rules for them.

    `words` takes the place of the usual rule for the word table.
    """
    tables = {
        "words": ("word_embeddings", "vocab_size"),
        "positions": ("position_embeddings", "max_position_embeddings"),
        "types": ("token_type_embeddings", "type_vocab_size"),
    }
    order = row_order(checkpoint, config, within(scope, WORDS))
    rules = norm("LayerNorm", "embedding_norm")
    for role, (table, key) in tables.items():
        rows, _ = checkpoint.shape(within(scope, f"embeddings/{table}"), rank=2)
        config.from_shapes(**{key: rows})
        if role == "words":
            rules.append(words or move(table, "words.weight", order))
        else:
            rules.append(move(table, f"{role}.weight"))
    config.draft.settings.record("architecture", pad_token_id=0)
    config.optional("hidden_dropout_prob", "attention_probs_dropout_prob", "initializer_range")
    return scoped(within(scope, "embeddings"), "", rules)


def record_head_count(checkpoint: Tf1Checkpoint, config: Config, query_bias: str) -> None:
    """Record the number of heads, as the graph shows it after the variable `query_bias`."""
    seen = checkpoint.graph.head_count(query_bias, config[WIDTH])
    config.count(HEADS, seen, what="the number of attention heads", dividing=config[WIDTH])


def record_functions(
    checkpoint: Tf1Checkpoint, config: Config, inner_bias: str, gain: str, *, usual_gelu: str
) -> None:
    """Record the activation that follows `inner_bias`, and the epsilon of the norm with `gain`.

    Both are names of variables. `usual_gelu` is the activation where nothing shows or states one.
    """
    config.activation(checkpoint.graph.activation(inner_bias), usual=usual_gelu)
    config.epsilon(checkpoint.graph.epsilon(gain), usual=LAYER_NORM_EPSILON)


def row_order(checkpoint: Tf1Checkpoint, config: Config, table: str) -> Operation:
    """The operation that puts the rows of the embedding `table` in the order of their ids.

    `embedding_lookup` deals ids out to the parts of a partitioned table in turn.
    """
    parts = checkpoint.partitioned.get(checkpoint.stored.get(table, ""), 1)
    is_dealt = is_interleaved(checkpoint, table)
    if parts > 1:
        order = "by their ids' remainders" if is_dealt else "in the order of their ids"
        config.draft.hint(
            "dealt_among",
            parts if is_dealt else 1,
            f"that the partitioned embedding holds its rows {order}",
            is_needed=checkpoint.graph.interleaves(table) is None,
        )
    return _in_id_order(parts) if is_dealt else unchanged


def is_interleaved(checkpoint: Tf1Checkpoint, table: str) -> bool:
    is_partitioned = checkpoint.stored.get(table) in checkpoint.partitioned
    return is_partitioned and bool(checkpoint.graph.interleaves(table))


def untied_output(checkpoint: Tf1Checkpoint, table: str, bias: str | None = None) -> Rules:
    """The original multiplies by the table as stored, so an interleaved one cannot stay tied."""
    if not is_interleaved(checkpoint, table):
        return []
    return [move(bias, "untied.bias") if bias else [], move(table, "untied.weight")]


def _in_id_order(parts: int) -> Operation:
    def reorder(table: Tensor) -> Tensor:
        stored_ids = np.argsort(np.arange(table.shape[0]) % parts, kind="stable")
        rows = np.argsort(stored_ids)
        return Tensor.computed(table.shape, table.dtype, lambda: table.read()[rows])

    return reorder
