"""XLNet, whose roles are its own names."""

from hubport.architectures.architecture import CAUSAL_LM, CLASSIFIER, Architecture, Config
from hubport.mapping.rules import Rules, linear, move, norm, repeat

WIDTH = "d_model"
PROJECTIONS = ("q", "k", "v", "o", "r")
QUERY_BIASES = ("r_w_bias", "r_r_bias", "r_s_bias")
"""Added to the queries before they meet the keys' contents, distances and segments."""

_HEADS = ("n_head", "d_head")


def _own(name: str, *shape: int | str) -> Rules:
    return [move(name, name, shape=shape)]


def _body(config: Config) -> Rules:
    layer: Rules = [
        [_own(f"rel_attn.{name}", WIDTH, *_HEADS) for name in PROJECTIONS],
        [_own(f"rel_attn.{name}", *_HEADS) for name in QUERY_BIASES],
        _own("rel_attn.seg_embed", 2, *_HEADS),
        norm("rel_attn.layer_norm", "rel_attn.layer_norm", WIDTH),
        linear("ff.layer_1", "ff.layer_1", WIDTH, "d_inner"),
        linear("ff.layer_2", "ff.layer_2", "d_inner", WIDTH),
        norm("ff.layer_norm", "ff.layer_norm", WIDTH),
    ]
    return [
        _own("word_embedding.weight", "vocab_size", WIDTH),
        _own("mask_emb", 1, 1, WIDTH),
        repeat(config["n_layer"], "layer.{n}", "layer.{n}", layer),
    ]


def _heads(config: Config, labels: int) -> dict[str, Rules]:
    is_tied = config.get("tie_word_embeddings", True)
    summary = linear("sequence_summary.summary", "sequence_summary.summary", WIDTH, WIDTH)
    return {
        CAUSAL_LM: [
            _own("lm_loss.bias", "vocab_size"),
            [] if is_tied else _own("lm_loss.weight", "vocab_size", WIDTH),
        ],
        CLASSIFIER: [
            summary if config.get("summary_use_proj", True) else [],
            linear("logits_proj", "logits_proj", WIDTH, labels),
        ],
    }


XLNET = Architecture(
    "xlnet", "XLNet", "transformer", _body, _heads, class_suffixes={CAUSAL_LM: "LMHeadModel"}
)
