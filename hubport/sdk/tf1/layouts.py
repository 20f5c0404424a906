"""The usual names that the search for `--as` gives to the variables of BERT's descendants."""

from hubport.search.layout import Layout


def dense(scope: str) -> tuple[str, str]:
    return f"{scope}/kernel", f"{scope}/bias"


def norm(scope: str) -> tuple[str, str]:
    return f"{scope}/gamma", f"{scope}/beta"


def embeddings(tower: str) -> Layout:
    return {
        "words": [f"{tower}/embeddings/word_embeddings"],
        "positions": [f"{tower}/embeddings/position_embeddings"],
        "types": [f"{tower}/embeddings/token_type_embeddings"],
        "embedding_norm": norm(f"{tower}/embeddings/LayerNorm"),
    }


def encoder(tower: str) -> Layout:
    layer = tower + "/encoder/layer_{n}"
    return {
        **embeddings(tower),
        **{name: dense(f"{layer}/attention/self/{name}") for name in ("query", "key", "value")},
        "attention_output": dense(f"{layer}/attention/output/dense"),
        "attention_norm": norm(f"{layer}/attention/output/LayerNorm"),
        "up": dense(f"{layer}/intermediate/dense"),
        "down": dense(f"{layer}/output/dense"),
        "feed_forward_norm": norm(f"{layer}/output/LayerNorm"),
    }


BERT_HEADS: Layout = {
    "pooler": dense("bert/pooler/dense"),
    "lm.dense": dense("cls/predictions/transform/dense"),
    "lm.norm": norm("cls/predictions/transform/LayerNorm"),
    "lm.bias": ["cls/predictions/output_bias"],
    "sentences": ["cls/seq_relationship/output_weights", "cls/seq_relationship/output_bias"],
    "logits": dense("{head}"),
    "logits_by_row": ["{head}/output_weights", "{head}/output_bias"],
}
