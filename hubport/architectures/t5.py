"""T5, whose class also computes T5 1.1, mT5 and ByT5.

A role is such as `decoder.0.cross_attention.q`. Nothing has a bias, so a role names a weight.
"""

from hubport.architectures.architecture import SEQ2SEQ, Architecture, Config
from hubport.mapping.rules import Move, Rules, move, repeat, under

WIDTH, BUCKETS = "d_model", "relative_attention_num_buckets"
DEPTHS = {"encoder": "num_layers", "decoder": "num_decoder_layers"}
"""The config key that counts each stack's blocks."""


def is_gated(config: Config) -> bool:
    return bool(config["feed_forward_proj"].startswith("gated-"))


def _body(config: Config) -> Rules:
    attention, cross_attention = (
        _attention(config, module) for module in ("SelfAttention", "EncDecAttention")
    )
    dense = _feed_forward(config)
    return [
        _weight("words", "shared", "vocab_size", WIDTH),
        _stack(config, "encoder", attention=attention, feed_forward=dense),
        _stack(
            config,
            "decoder",
            attention=attention,
            cross_attention=cross_attention,
            feed_forward=dense,
        ),
    ]


def _stack(config: Config, name: str, **layers: Rules) -> Rules:
    """The first block holds the position bias, and lends it to the others."""
    block = [
        under(role, f"layer.{n}", [_weight("norm", "layer_norm", WIDTH), rules])
        for n, (role, rules) in enumerate(layers.items())
    ]
    bias = "block.0.layer.0.SelfAttention.relative_attention_bias"
    rules: Rules = [
        _weight("position_bias", bias, BUCKETS, "num_heads"),
        repeat(config[DEPTHS[name]], "{n}", "block.{n}", block),
        _weight("norm", "final_layer_norm", WIDTH),
    ]
    return under(name, name, rules)


def _attention(config: Config, module: str) -> Rules:
    inner = config["num_heads"] * config["d_kv"]
    inputs = [_weight(name, f"{module}.{name}", inner, WIDTH) for name in "qkv"]
    return [inputs, _weight("o", f"{module}.o", WIDTH, inner)]


def _feed_forward(config: Config) -> Rules:
    names = ("wi_0", "wi_1") if is_gated(config) else ("wi",)
    inputs = [_weight(name, f"DenseReluDense.{name}", "d_ff", WIDTH) for name in names]
    return [inputs, _weight("wo", "DenseReluDense.wo", WIDTH, "d_ff")]


def _weight(role: str, module: str, *shape: int | str) -> Move:
    return move(role, f"{module}.weight", shape=shape)


def _heads(config: Config, labels: int) -> dict[str, Rules]:
    untied = _weight("output", "lm_head", "vocab_size", WIDTH)
    return {SEQ2SEQ: [] if config["tie_word_embeddings"] else [untied]}


T5 = Architecture(
    "t5", "T5", "", _body, _heads, class_suffixes={SEQ2SEQ: "ForConditionalGeneration"}
)
