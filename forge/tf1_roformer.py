"""Tiny RoFormers, a folder each: `python -m forge.tf1_roformer OUT`.

bert4keras saves BERT's variables without the positions, and a graph that only declares them.
"""

import sys
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_kit import tf
from forge.tf1_layers import PREFIX, SHAPE

WIDTH, INNER = SHAPE["hidden_size"], SHAPE["intermediate_size"]
CHINESE = ["北", "京", "天", "气", "北京", "天气", "c++"]


def _dense(scope, inputs, outputs):
    return {f"{scope}/kernel": [inputs, outputs], f"{scope}/bias": [outputs]}


def _norm(scope, width):
    return {f"{scope}/LayerNorm/{name}": [width] for name in ("beta", "gamma")}


def _shapes(words, embedded):
    yield {"bert/embeddings/word_embeddings": [words, embedded]}
    yield {"bert/embeddings/token_type_embeddings": [2, embedded]}
    yield _norm("bert/embeddings", embedded)
    if embedded != WIDTH:
        yield _dense("bert/encoder/embedding_hidden_mapping_in", embedded, WIDTH)
    for layer in (f"bert/encoder/layer_{n}" for n in range(SHAPE["num_hidden_layers"])):
        for name in ("self/query", "self/key", "self/value", "output/dense"):
            yield _dense(f"{layer}/attention/{name}", WIDTH, WIDTH)
        yield _dense(f"{layer}/intermediate/dense", WIDTH, INNER)
        yield _dense(f"{layer}/output/dense", INNER, WIDTH)
        yield _norm(f"{layer}/attention/output", WIDTH) | _norm(f"{layer}/output", WIDTH)
    yield _dense("cls/predictions/transform/dense", WIDTH, embedded)
    yield _norm("cls/predictions/transform", embedded) | {"cls/predictions/output_bias": [words]}


def save(folder, tokens=(), further=(), **changes):
    words = kit.write_wordpieces(folder) + len(tokens)
    with (folder / "vocab.txt").open("a", encoding="utf-8") as vocabulary:
        vocabulary.writelines(f"{token}\n" for token in tokens)
    with kit.checkpoint(folder / PREFIX):
        for shapes in (*_shapes(words, changes.get("embedding_size", WIDTH)), *further):
            for name, shape in shapes.items():
                tf.get_variable(name, shape)
    kit.write_json(folder / "bert_config.json", SHAPE | changes)


def main(out):
    save(out / "roformer", num_attention_heads=1, max_position_embeddings=160)
    pooler = _dense("bert/pooler/dense", WIDTH, WIDTH)
    save(out / "roformer-words", CHINESE, [pooler], embedding_size=16)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
