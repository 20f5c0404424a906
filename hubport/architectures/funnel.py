"""The Funnel Transformer, whose roles are its own names. It comes with a decoder or without."""

from dataclasses import replace

from hubport.architectures.architecture import (
    BARE,
    CLASSIFIER,
    PRETRAINING,
    SPANS,
    Architecture,
    Config,
)
from hubport.mapping.rules import Rules, linear, move, norm, repeat, under

WIDTH, CHOICE = "d_model", "ForMultipleChoice"


def _layer(config: Config) -> Rules:
    heads, inner = ("n_head", "d_head"), config["n_head"] * config["d_head"]
    shapes = {
        "q_head.weight": (inner, WIDTH),
        **dict.fromkeys(("r_w_bias", "r_r_bias", "r_s_bias"), heads),
        "r_kernel": (WIDTH, *heads),
        "seg_embed": (2, *heads),
    }
    attention: Rules = [
        [move(name, name, shape=shape) for name, shape in shapes.items()],
        [linear(name, name, WIDTH, inner) for name in ("k_head", "v_head")],
        linear("post_proj", "post_proj", inner, WIDTH),
        norm("layer_norm", "layer_norm", WIDTH),
    ]
    feed_forward = [
        linear("linear_1", "linear_1", WIDTH, "d_inner"),
        linear("linear_2", "linear_2", "d_inner", WIDTH),
        norm("layer_norm", "layer_norm", WIDTH),
    ]
    return [under("attention", "attention", attention), under("ffn", "ffn", feed_forward)]


def _encoder(config: Config) -> Rules:
    words = "embeddings.word_embeddings.weight"
    yield move(words, words, shape=("vocab_size", WIDTH))
    yield norm("embeddings.layer_norm", "embeddings.layer_norm", WIDTH)
    for block, size in enumerate(config["block_sizes"]):
        scope = f"encoder.blocks.{block}.{{n}}"
        yield repeat(size, scope, scope, _layer(config))


def _with_decoder(config: Config) -> Rules:
    scope = "decoder.layers.{n}"
    return [_encoder(config), repeat(config["num_decoder_layers"], scope, scope, _layer(config))]


def _heads(config: Config, labels: int) -> dict[str, Rules]:
    def two_layers(scope: str, hidden: str, output: str, outputs: int) -> Rules:
        last = linear("output", output, WIDTH, outputs)
        return under("head", scope, [linear("hidden", hidden, WIDTH, WIDTH), last])

    return {
        PRETRAINING: two_layers("discriminator_predictions", "dense", "dense_prediction", 1),
        CLASSIFIER: two_layers("classifier", "linear_hidden", "linear_out", labels),
        CHOICE: two_layers("classifier", "linear_hidden", "linear_out", 1),
        SPANS: linear("head.output", "qa_outputs", WIDTH, 2),
    }


FUNNEL = Architecture("funnel", "Funnel", "funnel", _with_decoder, _heads)
FUNNEL_BASE = replace(FUNNEL, body=_encoder, class_suffixes={BARE: "BaseModel"})
