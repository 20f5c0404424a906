"""The heads of ELECTRA's fine-tuning script, which ConvBERT's keeps."""

import dataclasses

import numpy as np

from hubport.sdk import Array, SourceError, Tensor
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Move, Rules, concatenate, fill, move, transpose
from hubport.sdk.tf1 import heads
from hubport.sdk.tf1.config import ACTIVATION, Config
from hubport.sdk.tf1.heads import Head
from hubport.sdk.tf1.layers import dense, scoped
from hubport.sdk.tf1.linear_head import LinearHead

from .towers import TASKS, Tower


def fine_tuned(tower: Tower, config: Config) -> tuple[list[Head], Rules]:
    """The head that the tower was fine-tuned with, or the rule that drops it."""
    if tower.task_name is None:
        return [], []
    scope = f"{TASKS}/{tower.task_name}"
    kernels = tower.checkpoint.matching(f"{scope}/*/kernel")
    layers = {name.removeprefix(f"{scope}/").removesuffix("/kernel") for name in kernels}
    if layers == {"dense"}:
        offered = _linear_heads(tower, config, scope)
    elif layers == {"dense", "dense_1"}:
        offered = [Head(heads.SQUAD, scoped(scope, "logits", _SPANS))]
    else:
        what = f"the {len(layers)} layers of the task {tower.task_name}"
        return [], heads.without_class(config.draft, what, f"{scope}/*")
    stored = tower.checkpoint.top + scope
    return [dataclasses.replace(head, scope=stored) for head in offered], []


_SPANS = [
    Move(
        ("dense/kernel", "dense_1/kernel"),
        "weight",
        lambda start, end: concatenate(transpose(start), transpose(end)),
    ),
    Move(("dense/bias", "dense_1/bias"), "bias", concatenate),
]


def _linear_heads(tower: Tower, config: Config, scope: str) -> list[Head]:
    checkpoint, weight, bias = tower.checkpoint, f"{scope}/dense/kernel", f"{scope}/dense/bias"
    _, count = checkpoint.shape(weight, rank=2)
    layer = LinearHead.in_graph(checkpoint.graph, config.draft, weight, bias, count)
    offered = [
        _text_classifier(tower, config, scope, layer),
        layer.labelled(heads.TAGGER, dense(f"{scope}/dense", "logits")),
        Head(heads.SPANS, dense(f"{scope}/dense", "logits"), outputs=count),
    ]
    return layer.narrow(offered, pooling="first token")


def _text_classifier(tower: Tower, config: Config, scope: str, layer: LinearHead) -> Head:
    """The original is one linear layer, and transformers has two with GELU between them.

    Since gelu(x) - gelu(-x) = x, the first computes the logits and their negatives, and the
    second subtracts them.
    """
    draft, width, count = config.draft, config[bert.WIDTH], layer.outputs
    dtype = tower.checkpoint.tensors[f"{scope}/dense/kernel"].dtype

    def with_negatives(tensor: Tensor) -> Tensor:
        def compute() -> Array:
            values = tensor.read().T
            spare = np.zeros((width - 2 * count, *values.shape[1:]), values.dtype)
            return np.concatenate([values, -values, spare])

        if tensor.shape[-1:] != (count,):
            raise SourceError(f"shape {tensor.shape} does not end in the {count} classes")
        return Tensor.computed((width, *tensor.shape[:-1]), tensor.dtype, compute)

    def record() -> None:
        labelled.record()
        draft.notes.append(
            "The original classifier is one linear layer. It is written as the two layers of "
            "transformers' head, which compute the same: gelu(x) - gelu(-x) = x."
        )
        if 2 * count > width or config[ACTIVATION] in ("tanh", "linear"):
            draft.refusals.add(
                f"transformers' head cannot stand in for a linear layer with {count} classes, "
                f"at a width of {width} and with the activation {config[ACTIVATION]}",
                hint=heads.ENCODER_ALONE,
            )

    difference = (np.eye(count, width) - np.eye(count, width, count)).astype(dtype)
    because = "subtracts the negated logits from the logits"
    rules = scoped(
        scope,
        "classifier",
        move("dense/kernel", "dense.weight", with_negatives),
        move("dense/bias", "dense.bias", with_negatives),
        fill("out_proj.weight", Tensor.of(difference), because=because),
        fill("out_proj.bias", Tensor.of(np.zeros(count, dtype)), because=because),
    )
    labelled = layer.labelled(heads.CLASSIFIER, rules)
    return dataclasses.replace(labelled, record=record)
