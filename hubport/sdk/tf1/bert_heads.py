"""The pooler and the heads of Google's BERT scripts, which ALBERT's scripts keep."""

import dataclasses
from collections.abc import Iterator, Mapping

from hubport.conversion.draft import Conversion, Draft
from hubport.mapping.rules import Rules, move
from hubport.sdk.tf1 import heads
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.heads import Head, output_layer
from hubport.sdk.tf1.layers import dense, norm, untied_output
from hubport.sdk.tf1.linear_head import LinearHead
from hubport.sdk.tf1.model import Encoder, Tf1Model, assemble
from hubport.sources.tf1 import Tf1Checkpoint, within

PREDICTIONS, SENTENCES, SQUAD = "cls/predictions", "cls/seq_relationship", "cls/squad"

_CONDITIONAL_SPANS = ("start_logits", "end_logits", "answer_class")


def assemble_with_head(
    checkpoint: Tf1Checkpoint, config: Config, model: Tf1Model, encoder: Encoder
) -> Conversion:
    """Find BERT's pooler and heads, choose among them by `--task`, and finish the draft."""
    draft, pooler = config.draft, within(encoder.tower, "pooler")
    has_pooler = checkpoint.has(f"{pooler}/*")
    own = _own_layers(checkpoint, encoder.tower)
    offered = list(_fine_tuned(checkpoint, draft, own))
    if checkpoint.has(f"{PREDICTIONS}/*"):
        masked_lm = _masked_lm(checkpoint, encoder.words)
        if checkpoint.has(f"{SENTENCES}/*"):
            sentences = output_layer(f"{SENTENCES}/", "sentences")
            offered.append(Head(heads.PRETRAINING, [masked_lm, sentences]))
        offered.append(Head(heads.MASKED_LM, masked_lm))
    head = heads.choose(draft, offered)

    is_bare = head.kind is heads.NO_HEAD
    if head.kind in (heads.PRETRAINING, heads.CLASSIFIER) or (is_bare and has_pooler):
        pooling = dense(f"{pooler}/dense", "pooler")
        encoder = dataclasses.replace(encoder, rules=[encoder.rules, pooling])
    elif is_bare:
        draft.notes.append("The checkpoint has no pooler: load it with add_pooling_layer=False.")
        encoder = dataclasses.replace(encoder, absent_modules=("pooler",))

    others = {
        f"{pooler}/dense/*": "pooler",
        f"{PREDICTIONS}/*": "language model head",
        f"{SENTENCES}/*": "sentence pair head",
        f"{SQUAD}/*": "question answering head",
        **dict.fromkeys((*own, *own.values()), "fine-tuned head"),
    }
    if head.kind in (heads.PRETRAINING, heads.MASKED_LM):
        del others[f"{PREDICTIONS}/*"]  # a stray variable in the head that is used is a fault
    leftovers = heads.unused(others)
    if checkpoint.has("end_logits/dense_0/*"):
        what = "answer spans whose end depends on their start"
        leftovers += heads.without_class(draft, what, *(f"{s}/*" for s in _CONDITIONAL_SPANS))
    return assemble(checkpoint, config, model, encoder, head, leftovers)


def _masked_lm(checkpoint: Tf1Checkpoint, words: str) -> Rules:
    bias = f"{PREDICTIONS}/output_bias"
    return [
        dense(f"{PREDICTIONS}/transform/dense", "lm.dense"),
        norm(f"{PREDICTIONS}/transform/LayerNorm", "lm.norm"),
        move(bias, "lm.bias"),
        untied_output(checkpoint, words, bias),
    ]


def _fine_tuned(checkpoint: Tf1Checkpoint, draft: Draft, own: Mapping[str, str]) -> Iterator[Head]:
    if checkpoint.has(f"{SQUAD}/*"):
        yield Head(heads.SQUAD, output_layer(f"{SQUAD}/", "logits"))
    if len(own) == 1:
        ((weight, bias),) = own.items()
        (count,) = checkpoint.shape(bias, rank=1)
        layer = LinearHead.in_graph(checkpoint.graph, draft, weight, bias, count)
        yield from layer.as_heads(
            _linear(weight),
            has_pooler=checkpoint.has(within(checkpoint.tower, "pooler/*")),
            spans=not checkpoint.has(f"{SQUAD}/*"),
        )
    elif own and draft.recipe.task != heads.NO_HEAD.task:
        draft.refusals.add(
            f"the fine-tuned head has several layers, and in transformers one: {', '.join(own)}",
            hint=heads.ENCODER_ALONE,
        )


def _linear(weight: str) -> Rules:
    if weight.endswith("/kernel"):
        return dense(weight.removesuffix("/kernel"), "logits")
    return output_layer(weight.removesuffix("output_weights"), "logits")


def _own_layers(checkpoint: Tf1Checkpoint, tower: str) -> dict[str, str]:
    """The bias of each linear layer that fine-tuning added, by its weight.

    run_classifier.py leaves its layer outside every scope, and forks name theirs as they like.
    """
    known = [within(tower, name) for name in ("embeddings", "encoder", "pooler")]
    known += [PREDICTIONS, SENTENCES, SQUAD, *_CONDITIONAL_SPANS]
    scopes = tuple(f"{scope}/" for scope in known)
    added = [name for name in checkpoint.weights if not name.startswith(scopes)]
    return {
        name: bias
        for name in added
        for weight_name, bias_name in (("output_weights", "output_bias"), ("/kernel", "/bias"))
        if name.endswith(weight_name)
        and (bias := name.removesuffix(weight_name) + bias_name) in added
    }
