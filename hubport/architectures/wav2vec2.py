"""wav2vec 2.0 and HuBERT: convolutions, then transformer layers.

Their relatives differ in the positions or the layers, and are built with `body`.
"""

from hubport.architectures.architecture import CTC, PRETRAINING, Architecture, Config
from hubport.mapping.rules import Rules, batch_norm, linear, move, norm, repeat, under

WIDTH, INNER, TAPS = "hidden_size", "intermediate_size", "num_conv_pos_embeddings"

LAYER = [
    linear("query", "attention.q_proj", WIDTH, WIDTH),
    linear("key", "attention.k_proj", WIDTH, WIDTH),
    linear("value", "attention.v_proj", WIDTH, WIDTH),
    linear("attention_output", "attention.out_proj", WIDTH, WIDTH),
    norm("attention_norm", "layer_norm", WIDTH),
    linear("up", "feed_forward.intermediate_dense", WIDTH, INNER),
    linear("down", "feed_forward.output_dense", INNER, WIDTH),
    norm("feed_forward_norm", "final_layer_norm", WIDTH),
]


def body(config: Config, positions: Rules, layer: Rules) -> Rules:
    channels = config["conv_dim"][-1]
    yield _convolutions(config)
    yield norm("feature_norm", "feature_projection.layer_norm", channels)
    yield linear("widening", "feature_projection.projection", channels, WIDTH)
    if config["mask_time_prob"] or config["mask_feature_prob"]:
        yield move("mask", "masked_spec_embed", shape=(WIDTH,))
    yield under("positions", "encoder.pos_conv_embed", positions)
    yield norm("encoder_norm", "encoder.layer_norm", WIDTH)
    yield repeat(config["num_hidden_layers"], "layer.{n}", "encoder.layers.{n}", layer)


def position_convolution(config: Config, taps: str = TAPS, kernel: str = "weight") -> Rules:
    group = config[WIDTH] // config["num_conv_pos_embedding_groups"]
    yield move(kernel, f"conv.{kernel}", shape=(WIDTH, group, taps))
    yield move("bias", "conv.bias", shape=(WIDTH,))


def normed_positions(config: Config) -> Rules:
    """Under the old names of a weight norm's tensors, which every release of transformers reads."""
    yield move("weight_g", "conv.weight_g", shape=(1, 1, TAPS))
    yield position_convolution(config, kernel="weight_v")


def _hubert(config: Config) -> Rules:
    if not config.get("conv_pos_batch_norm"):
        return body(config, normed_positions(config), LAYER)
    positions = [batch_norm("norm", "batch_norm", WIDTH), position_convolution(config)]
    return body(config, positions, LAYER)


def _convolutions(config: Config) -> Rules:
    sizes = zip([1, *config["conv_dim"]], config["conv_dim"], config["conv_kernel"], strict=False)
    for n, (inputs, outputs, kernel) in enumerate(sizes):
        is_normed = n == 0 or config["feat_extract_norm"] == "layer"
        block: Rules = [
            move("weight", "conv.weight", shape=(outputs, inputs, kernel)),
            move("bias", "conv.bias", shape=(outputs,)) if config["conv_bias"] else [],
            norm("norm", "layer_norm", outputs) if is_normed else [],
        ]
        yield under(f"convolution.{n}", f"feature_extractor.conv_layers.{n}", block)


def _pretraining_head(config: Config) -> Rules:
    code, projected = "codevector_dim", "proj_codevector_dim"
    groups = config["num_codevector_groups"]
    codes = groups * config["num_codevectors_per_group"]
    yield move("codes", "quantizer.codevectors", shape=(1, codes, config[code] // groups))
    yield linear("code_logits", "quantizer.weight_proj", config["conv_dim"][-1], codes)
    yield linear("code_projection", "project_q", code, projected)
    yield linear("state_projection", "project_hid", WIDTH, projected)


_RECOGNITION = {CTC: linear("logits", "lm_head", WIDTH, "vocab_size")}

WAV2VEC2 = Architecture(
    "wav2vec2",
    "Wav2Vec2",
    "wav2vec2",
    lambda config: body(config, normed_positions(config), LAYER),
    lambda config, _: {**_RECOGNITION, PRETRAINING: _pretraining_head(config)},
)
HUBERT = Architecture("hubert", "Hubert", "hubert", _hubert, lambda config, _: _RECOGNITION)
