"""transformers' conformer. No other family has its layer, so the roles are fairseq's names."""

from dataclasses import replace

from hubport.sdk.architectures import Config, wav2vec2
from hubport.sdk.rules import Move, Rules, batch_norm, flatten, linear, move, norm, under

WIDTH, INNER = wav2vec2.WIDTH, wav2vec2.INNER
POSITIONS, TAPS = "position_embeddings_type", "conv_depthwise_kernel_size"


def layer(config: Config) -> list[Move]:
    rules: Rules = [
        _feed_forward("ffn1"),
        norm("self_attn_layer_norm", "self_attn_layer_norm", WIDTH),
        under("self_attn", "self_attn", _attention(config)),
        under("conv_module", "conv_module", _convolutions(config)),
        _feed_forward("ffn2"),
        norm("final_layer_norm", "final_layer_norm", WIDTH),
    ]
    return [rule for rule in flatten(rules) if isinstance(rule, Move)]


def _feed_forward(name: str) -> Rules:
    yield norm(f"{name}.layer_norm", f"{name}_layer_norm", WIDTH)
    yield linear(f"{name}.w_1", f"{name}.intermediate_dense", WIDTH, INNER)
    yield linear(f"{name}.w_2", f"{name}.output_dense", INNER, WIDTH)


def _attention(config: Config) -> Rules:
    for name in ("linear_q", "linear_k", "linear_v", "linear_out"):
        yield linear(name, name, WIDTH, WIDTH)
    if config[POSITIONS] == "relative":
        yield move("linear_pos.weight", "linear_pos.weight", shape=(WIDTH, WIDTH))
        for name in ("pos_bias_u", "pos_bias_v"):
            yield move(name, name, shape=("num_attention_heads", _head_size(config)))


def _convolutions(config: Config) -> Rules:
    yield norm("layer_norm", "layer_norm", WIDTH)
    yield batch_norm("batch_norm", "batch_norm", WIDTH)
    for name, shape in (
        ("pointwise_conv1.weight", (2 * config[WIDTH], WIDTH, 1)),
        ("depthwise_conv.weight", (WIDTH, 1, TAPS)),
        ("pointwise_conv2.weight", (WIDTH, WIDTH, 1)),
    ):
        yield move(name, name, shape=shape)


def _body(config: Config) -> Rules:
    """Both libraries build and store the position convolution, and neither calls it."""
    yield wav2vec2.body(config, wav2vec2.normed_positions(config), layer(config))
    if config[POSITIONS] == "rotary":
        count = (_head_size(config) + 1) // 2
        yield move("frequencies", "encoder.embed_positions.inv_freq", shape=(count,))


def _head_size(config: Config) -> int:
    size: int = config[WIDTH] // config["num_attention_heads"]
    return size


CONFORMER = replace(
    wav2vec2.WAV2VEC2,
    model_type="wav2vec2-conformer",
    class_prefix="Wav2Vec2Conformer",
    scope="wav2vec2_conformer",
    body=_body,
)
