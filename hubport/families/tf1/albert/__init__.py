"""ALBERT: narrow embeddings, and groups of layers that are each run several times."""

import re

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Rules, identity, repeat
from hubport.sdk.tf1 import Tf1Checkpoint, layers, layouts, vocabulary, within
from hubport.sdk.tf1.bert_heads import assemble_with_head
from hubport.sdk.tf1.config import LAYERS, Config
from hubport.sdk.tf1.layers import WORDS, dense, norm, scoped
from hubport.sdk.tf1.model import Encoder, Tf1Model

MODEL = Tf1Model("ALBERT", bert.ALBERT, f"{__name__}.reference", vocabulary.albert_pieces)

GROUP = "encoder/transformer/group_"
QUERY_BIAS = "inner_group_0/attention_1/self/query/bias"
SHARED: Rules = [
    scoped("attention_1/self", "", layers.PROJECTIONS),
    dense("attention_1/output/dense", "attention_output"),
    dense("ffn_1/intermediate/dense", "up"),
    dense("ffn_1/intermediate/output/dense", "down"),
]
NORMS: Rules = [norm("LayerNorm", "attention_norm"), norm("LayerNorm_1", "feed_forward_norm")]
_SHARED = "bert/" + GROUP + "{group}/inner_group_{inner}"
LAYOUT = {
    **layouts.embeddings("bert"),
    "widening": layouts.dense("bert/encoder/embedding_hidden_mapping_in"),
    **{n: layouts.dense(f"{_SHARED}/attention_1/self/{n}") for n in ("query", "key", "value")},
    "attention_output": layouts.dense(f"{_SHARED}/attention_1/output/dense"),
    "attention_norm": layouts.norm(f"{_SHARED}/LayerNorm"),
    "up": layouts.dense(f"{_SHARED}/ffn_1/intermediate/dense"),
    "down": layouts.dense(f"{_SHARED}/ffn_1/intermediate/output/dense"),
    "feed_forward_norm": layouts.norm(f"{_SHARED}/LayerNorm_1"),
    **layouts.BERT_HEADS,
}


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    return checkpoint.has(within(checkpoint.tower, f"{GROUP}*"))


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    config, tower = Config.read(draft), checkpoint.tower
    words, group = within(tower, WORDS), within(tower, GROUP)
    own_norms = _own_norms(checkpoint, group)
    _record_sizes(checkpoint, config, words, group, own_norms)
    encoder: Rules = [
        layers.embeddings(checkpoint, config, tower),
        scoped(within(tower, "encoder"), "", _widening(checkpoint, config, words)),
        _groups(config, group, own_norms),
    ]
    return assemble_with_head(checkpoint, config, MODEL, Encoder(tower, words, encoder))


def _own_norms(checkpoint: Tf1Checkpoint, group: str) -> list[tuple[str, str]]:
    """The scopes of each layer's shared weights and of its norms, if it has norms of its own.

    Keras's norms go by the name scope, which is new each time that a group runs.
    """
    pattern = re.compile(rf"({re.escape(group)}\d+)(?:_\d+)?/layer_(\d{{1,4}})(?=/.*/LayerNorm)")
    matches = filter(None, map(pattern.match, checkpoint.weights))
    found = {int(match[2]): (match[1], match[0]) for match in matches}
    absent = f"{group}0", f"{group}0/layer_*"  # so that a gap shows as missing
    return [found.get(n, absent) for n in range(max(found, default=-1) + 1)]


def _groups(config: Config, group: str, own_norms: list[tuple[str, str]]) -> Rules:
    """transformers shares whole layers, so each that has norms of its own becomes a group."""

    def inner(scope: str, number: int, rules: Rules) -> Rules:
        source, target = scope + "/inner_group_{n}", f"group.{number}.layer.{{n}}"
        return repeat(config["inner_group_num"], source, target, rules, separator="/")

    if own_norms:
        config.draft.settings.record("architecture", num_hidden_groups=len(own_norms))
        config.draft.notes.append(
            "Each layer has norms of its own, so it is written as a group with a copy of the "
            "shared weights. Further training lets the copies drift apart."
        )
    scopes = own_norms or [(f"{group}{n}",) * 2 for n in range(config["num_hidden_groups"])]
    return [[inner(s, n, SHARED), inner(norms, n, NORMS)] for n, (s, norms) in enumerate(scopes)]


def _record_sizes(
    checkpoint: Tf1Checkpoint,
    config: Config,
    words: str,
    group: str,
    own_norms: list[tuple[str, str]],
) -> None:
    first = f"{group}0/inner_group_0"
    width, inner = checkpoint.shape(f"{first}/ffn_1/intermediate/dense/kernel", rank=2)
    config.from_shapes(
        embedding_size=checkpoint.shape(words, rank=2)[1],
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_groups=checkpoint.count(group),
        inner_group_num=checkpoint.count(f"{group}0/inner_group_"),
    )
    if own_norms:
        config.from_shapes(num_hidden_layers=len(own_norms))
    else:
        shared = (f"{group}{n}/{QUERY_BIAS}" for n in range(config["num_hidden_groups"]))
        config.count(LAYERS, checkpoint.graph.depth(shared), what="the number of layers")
    layers.record_head_count(checkpoint, config, f"{group}0/{QUERY_BIAS}")
    norms = f"{own_norms[0][1]}/inner_group_0" if own_norms else first
    inner_bias, gain = f"{first}/ffn_1/intermediate/dense/bias", f"{norms}/LayerNorm/gamma"
    layers.record_functions(checkpoint, config, inner_bias, gain, usual_gelu="gelu_new")


def _widening(checkpoint: Tf1Checkpoint, config: Config, words: str) -> Rules:
    """The original has this layer only where the widths differ, and transformers always."""
    name, width = "embedding_hidden_mapping_in", config[bert.WIDTH]
    if config[bert.EMBEDDED] != width or checkpoint.has(f"*{name}/*"):
        return dense(name, "widening")
    dtype = checkpoint.tensors[words].dtype
    because = "the identity: the embeddings are as wide as the layers"
    return identity("widening", width, dtype, because=because)


FAMILY = MODEL.family("albert", _matches, _plan, refines=("bert",), layout=LAYOUT)
