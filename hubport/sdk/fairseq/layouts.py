"""The usual names that the search for `--as` gives to the tensors of an encoder or a decoder."""

from hubport.search.layout import Layout

_LAYER = {
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "attention_output": "self_attn.out_proj",
    "attention_norm": "self_attn_layer_norm",
    "up": "fc1",
    "down": "fc2",
    "feed_forward_norm": "final_layer_norm",
}


def module(name: str) -> tuple[str, str]:
    return f"{name}.weight", f"{name}.bias"


def stack(scope: str) -> Layout:
    layer = scope + ".layers.{n}"
    fast_path = [
        f"{layer}.{name}_{parameter}"
        for name in ("in_proj", "out_proj", "fc1", "fc2")
        for parameter in ("weight", "bias")
    ]
    return {
        "words": [f"{scope}.embed_tokens.weight"],
        "positions": [f"{scope}.embed_positions.weight"],
        "embedding_norm": module(f"{scope}.layernorm_embedding"),
        **{place: module(f"{layer}.{name}") for place, name in _LAYER.items()},
        "final_norm": module(f"{scope}.layer_norm"),
        "spare": [f"{scope}.embed_positions._float_tensor", *fast_path],
    }
