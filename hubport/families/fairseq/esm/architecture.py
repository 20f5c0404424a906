"""transformers' ESM: a pre-norm RoBERTa with a head that predicts contacts."""

from dataclasses import replace

from hubport.sdk.architectures import Config, bert
from hubport.sdk.rules import Rules, linear, move, norm, repeat

POSITIONS = "position_embedding_type"


def _body(config: Config) -> Rules:
    depth, heads = config["num_hidden_layers"], config["num_attention_heads"]
    is_rotary = config[POSITIONS] == "rotary"
    yield bert.embeddings({bert.TYPES: 0}, norm_width=None, positions=not is_rotary)
    if config["emb_layer_norm_before"]:
        yield norm("embedding_norm", "embeddings.layer_norm", bert.WIDTH)
    yield bert.layers(config, norms=("attention.LayerNorm", "LayerNorm"))
    if is_rotary:  # transformers 4 wants a copy in each layer, and 5 makes its one of those
        count = (config[bert.WIDTH] // heads + 1) // 2
        own = move("frequencies", "attention.self.rotary_embeddings.inv_freq", shape=(count,))
        yield repeat(depth, "layer.{n}", "encoder.layer.{n}", [own])
    yield norm("final_norm", "encoder.emb_layer_norm_after", bert.WIDTH)
    yield linear("contacts", "contact_head.regression", depth * heads, 1)


ARCHITECTURE = replace(bert.ROBERTA, model_type="esm", class_prefix="Esm", scope="esm", body=_body)
