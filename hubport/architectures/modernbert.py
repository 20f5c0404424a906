"""ModernBERT's encoder: pre-norm, with rotary positions, a gated feed-forward and few biases."""

from hubport.architectures.architecture import Architecture, Config
from hubport.mapping.rules import Rules, Shape, move, under

WIDTH, INNER = "hidden_size", "intermediate_size"


def _body(config: Config) -> Rules:
    def module(name: str, bias: str, *shape: int | str) -> Rules:
        """`bias` is the key that says whether it has one."""
        shapes: dict[str, Shape] = {
            "weight": shape,
            **({"bias": shape[:1]} if config[bias] else {}),
        }
        return under(name, name, [move(each, each, shape=size) for each, size in shapes.items()])

    yield move("words.weight", "embeddings.tok_embeddings.weight", shape=("vocab_size", WIDTH))
    yield module("embeddings.norm", "norm_bias", WIDTH)
    for n in range(config["num_hidden_layers"]):
        layer = [
            module("attn_norm", "norm_bias", WIDTH) if n else [],  # the embeddings have their own
            module("attn.Wqkv", "attention_bias", 3 * config[WIDTH], WIDTH),
            module("attn.Wo", "attention_bias", WIDTH, WIDTH),
            module("mlp_norm", "norm_bias", WIDTH),
            module("mlp.Wi", "mlp_bias", 2 * config[INNER], WIDTH),
            module("mlp.Wo", "mlp_bias", WIDTH, INNER),
        ]
        yield under(f"layer.{n}", f"layers.{n}", layer)
    yield module("final_norm", "norm_bias", WIDTH)


MODERNBERT = Architecture("modernbert", "ModernBert", "model", _body)
