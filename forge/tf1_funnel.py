"""Tiny Funnels as released, with no graph of the model: `python -m forge.tf1_funnel OUT`."""

import sys
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_kit import tf

WIDTH, HEADS, INNER = 32, (4, 6), 48
OPTIONS = {
    "block_size": "2_1_1",
    "decoder_size": "1",
    "ff_activation": "gelu",
    "rel_attn_type": "factorized",
    "pooling_type": "mean",
    "pooling_size": 2,
    "pool_q_only": True,
    "separate_cls": True,
    "dropout": 0.2,
    "dropatt": 0.3,
    "dropact": 0.0,
}


def dense(scope, inputs=(WIDTH,), outputs=(WIDTH,)):
    return {f"{scope}/kernel": (*inputs, *outputs), f"{scope}/bias": outputs}


def norm(scope):
    return {f"{scope}/layer_norm/{name}": (WIDTH,) for name in ("gamma", "beta")}


def layer(scope):
    attention = f"{scope}/rel_attn"
    return {
        **{f"{attention}/{name}/kernel": (WIDTH, *HEADS) for name in "qr"},
        **{f"{attention}/r_{name}_bias": HEADS for name in "wrs"},
        f"{attention}/seg_embed": (2, *HEADS),
        **dense(f"{attention}/k", outputs=HEADS),
        **dense(f"{attention}/v", outputs=HEADS),
        **dense(f"{attention}/o", inputs=HEADS),
        **norm(attention),
        **dense(f"{scope}/ff/layer_1", outputs=(INNER,)),
        **dense(f"{scope}/ff/layer_2", inputs=(INNER,)),
        **norm(f"{scope}/ff"),
    }


def output(scope, count=1):
    return dense(f"model/{scope}", outputs=(count,))


def make(folder, head, *, decodes=True, **changes):
    rows, options = kit.write_wordpieces(folder), OPTIONS | changes
    text = (folder / "vocab.txt").read_text("utf-8")
    for name in ("pad", "unk", "cls", "sep", "mask"):
        text = text.replace(f"[{name.upper()}]", f"<{name}>")
    (folder / "vocab.txt").unlink()
    (folder / "vocab.uncased.txt").write_text(text, "utf-8")
    kit.write_json(folder / "net_config.json", options)
    shapes = {"model/input/word_embedding/lookup_table": (rows, WIDTH), **norm("model/input")}
    encoder = sum(int(block[0]) for block in options["block_size"].split("_"))
    for n in range(encoder + decodes * int(options["decoder_size"][0])):
        shapes |= layer(f"model/{'encoder' if n < encoder else 'decoder'}/layer_{n}")
    with kit.checkpoint(folder / "model.ckpt"):
        for name, shape in (shapes | head).items():
            tf.get_variable(name, shape)


def main(out):
    binary = {"model/binary_loss/weight": (WIDTH,), "model/binary_loss/bias": (1,)}
    binary |= dense("model/binary_proj/dense")
    summary = dense("model/sequnece_summary/summary")
    start = output("start_logits/dense")
    make(out / "full", binary | layer("generator/encoder/layer_0"))
    make(out / "one-block", binary, block_size="2", decoder_size="0")
    make(out / "masked-lm", dense("model/lm_proj/dense"), block_size="1x2_1x2", decoder_size="1x2")
    make(out / "classifier", summary | output("mnli/logit", 3), decodes=False, pooling_type="max")
    make(out / "race", summary | output("race/logits"), decodes=False, pool_q_only=False)
    make(out / "squad", start | output("end_logits/dense"), ff_activation="relu", decoder_size="2")
    make(out / "conditional-end", start | output("end_logits/dense_1"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
