"""DeBERTa and DeBERTa-v2, without heads. What BERT lacks has no role but its own name."""

from hubport.architectures.architecture import Architecture, Config
from hubport.architectures.bert import EMBEDDED, WIDTH, embeddings, layers
from hubport.mapping.rules import Move, Rules, Shape, linear, move, norm


def _body(config: Config, attention: Rules) -> Rules:
    width = EMBEDDED if EMBEDDED in config else WIDTH
    yield embeddings(config, width, positions=config["position_biased_input"])
    if config[width] != config[WIDTH]:
        yield _tensor("embeddings.embed_proj.weight", (WIDTH, width))
    if config["relative_attention"]:
        spans = (config.get(key, -1) for key in ("position_buckets", "max_relative_positions"))
        span = next((each for each in spans if each > 0), config["max_position_embeddings"])
        yield _tensor("encoder.rel_embeddings.weight", (2 * span, WIDTH))
    if "layer_norm" in config.get("norm_rel_ebd", ""):
        yield norm("encoder.LayerNorm", "encoder.LayerNorm", WIDTH)
    if config.get("conv_kernel_size", 0) > 0:
        channels = config[WIDTH] // config.get("conv_groups", 1)
        yield _tensor("encoder.conv.conv.weight", (WIDTH, channels, "conv_kernel_size"))
        yield _tensor("encoder.conv.conv.bias", (WIDTH,))
        yield norm("encoder.conv.LayerNorm", "encoder.conv.LayerNorm", WIDTH)
    yield layers(config, attention)


def _v1_attention(config: Config) -> Rules:
    yield _tensor("attention.self.in_proj.weight", (3 * config[WIDTH], WIDTH))
    yield [_tensor(f"attention.self.{bias}", (WIDTH,)) for bias in ("q_bias", "v_bias")]
    if _attends(config, "c2p"):
        yield _tensor("attention.self.pos_proj.weight", (WIDTH, WIDTH))
    if _attends(config, "p2c"):
        yield linear("pos_query", "attention.self.pos_q_proj", WIDTH, WIDTH)


def _v2_attention(config: Config) -> Rules:
    roles = ["query", "key", "value"]
    if not config.get("share_att_key"):
        relative = {"c2p": "pos_key", "p2c": "pos_query"}
        roles += [role for term, role in relative.items() if _attends(config, term)]
    return [linear(role, f"attention.self.{role}_proj", WIDTH, WIDTH) for role in roles]


def _attends(config: Config, term: str) -> bool:
    """Whether attention has the term from content to position (`c2p`), or the reverse (`p2c`)."""
    return bool(config["relative_attention"]) and term in (config.get("pos_att_type") or "")


def _tensor(name: str, shape: Shape) -> Move:
    return move(name, name, shape=shape)


DEBERTA = Architecture("deberta", "Deberta", "deberta", lambda c: _body(c, _v1_attention(c)))
DEBERTA_V2 = Architecture(
    "deberta-v2", "DebertaV2", "deberta", lambda c: _body(c, _v2_attention(c))
)
