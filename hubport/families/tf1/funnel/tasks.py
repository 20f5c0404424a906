"""The heads of Funnel's pretraining and of its three fine-tuning scripts."""

import glob
from collections.abc import Iterator
from functools import partial

from hubport.sdk import Draft, Tensor, record_labels
from hubport.sdk.architectures import funnel
from hubport.sdk.rules import (
    Drop,
    Move,
    Operation,
    Rules,
    blockwise,
    concatenate,
    drop,
    in_turn,
    move,
    reshape,
    transpose,
)
from hubport.sdk.tf1 import Tf1Checkpoint, heads, within
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.heads import Head
from hubport.sdk.tf1.layers import dense, scoped

from .options import Depths

CHOICE = heads.Kind("choice", "multiple-choice", funnel.CHOICE)
FOR_TOKENS = (heads.DISCRIMINATOR, heads.SQUAD)
_SUMMARY = "sequnece_summary/summary"  # as the authors spell it
_UNUSED = {
    "decoder/*": "the decoder",
    "binary_*": "the discriminator's head",
    "sequnece_summary/*": "a classifier's pooler",
    "race/logits/*": "the multiple-choice head",
    "*/logit/*": "a classifier",
    **dict.fromkeys(("start_logits/*", "end_logits/*"), "the question-answering head"),
}
_WITHOUT_CLASS = {
    "lm_*": "Funnel's masked language model, which has a dense layer and a norm before its logits",
    "answer_class/*": "Funnel's score of whether a question has an answer",
}


def offered(
    checkpoint: Tf1Checkpoint, config: Config, scope: str, depths: Depths
) -> tuple[list[Head], list[Drop]]:
    """The heads, fine-tuned ones first, and the rules that drop those that are not chosen."""
    draft, own = config.draft, glob.escape(scope)
    leftovers = [
        rule
        for pattern, what in _WITHOUT_CLASS.items()
        if checkpoint.has(within(own, pattern))
        for rule in heads.without_class(draft, what, within(own, pattern))
    ]
    leftovers += heads.unused({within(own, pattern): what for pattern, what in _UNUSED.items()})
    leftovers.append(drop("generator/*", because="the generator, which only trains the model"))
    # With a single block, the class adds the last state to itself in place of a decoder.
    factor = 0.5 if len(depths.blocks) == 1 else 1.0
    found = [*_for_texts(checkpoint, draft, scope), *_for_tokens(checkpoint, config, scope, factor)]
    return found, leftovers


def _for_texts(checkpoint: Tf1Checkpoint, draft: Draft, scope: str) -> Iterator[Head]:
    def rules(output: str) -> Rules:
        return [dense(_SUMMARY, "head.hidden"), dense(output, "head.output")]

    def record(outputs: int, names: list[str]) -> None:
        if len(names) > 1:
            draft.refusals.add(
                f"the checkpoint has several classifiers: {', '.join(names)}",
                hint="leave all but one out with --drop 'SCOPE/*'",
            )
        record_labels(draft, outputs)
        doubt = "what the classifier's outputs mean, which no file records"
        draft.hint("id2label", draft.settings["id2label"], doubt)
        problem = "regression" if outputs == 1 else "single_label_classification"
        draft.settings.record("architecture", problem_type=problem)

    if names := [n.removesuffix("/bias") for n in checkpoint.weights if n.endswith("/logit/bias")]:
        (outputs,) = checkpoint.shape(f"{names[0]}/bias", rank=1)
        layer = names[0].removeprefix(within(scope, ""))
        yield Head(heads.CLASSIFIER, rules(layer), partial(record, outputs, names), outputs, layer)
    if within(scope, "race/logits/kernel") in checkpoint.tensors:
        yield Head(CHOICE, rules("race/logits"), scope="race/logits")


def _for_tokens(
    checkpoint: Tf1Checkpoint, config: Config, scope: str, factor: float
) -> Iterator[Head]:
    def has(name: str) -> bool:
        return within(scope, name) in checkpoint.tensors

    def require(holds: bool, cause: str) -> None:
        if not holds:
            config.draft.refusals.add(cause, hint=heads.ENCODER_ALONE)

    if has("start_logits/dense/kernel"):
        ends = [f"{end}_logits/dense" for end in ("start", "end")]
        weight = in_turn(transpose, _times(factor))
        kernels, biases = (tuple(f"{end}/{part}" for end in ends) for part in ("kernel", "bias"))
        rules: Rules = [
            Move(kernels, "head.output.weight", lambda *both: concatenate(*map(weight, both))),
            Move(biases, "head.output.bias", concatenate),
        ]
        cause = (
            "transformers has no class that scores an answer's end by its start (conditional_end)"
        )
        is_plain = has("end_logits/dense/kernel")
        yield Head(heads.SQUAD, rules if is_plain else [], partial(require, is_plain, cause))
    if has("binary_loss/weight"):
        # The original's logit is positive for an original token, the class's for a replaced one.
        last = move("weight", "weight", in_turn(reshape(1, -1), _times(-1)))
        rules = [
            move(
                "binary_proj/dense/kernel", "head.hidden.weight", in_turn(transpose, _times(factor))
            ),
            move("binary_proj/dense/bias", "head.hidden.bias"),
            scoped("binary_loss", "head.output", last, move("bias", "bias", _times(-1))),
        ]
        cause = "the discriminator's head uses GELU, and transformers' uses ff_activation"
        is_gelu = config["hidden_act"] == "gelu_new"
        yield Head(heads.DISCRIMINATOR, rules, partial(require, is_gelu, cause))


def _times(factor: float) -> Operation:
    def scale(tensor: Tensor) -> Tensor:
        return blockwise(tensor, lambda block: (block * factor).astype(block.dtype), tensor.dtype)

    return scale
