"""The pooler and the heads of Google's BERT scripts, which ALBERT's scripts keep."""

import dataclasses
from collections.abc import Iterator, Sequence

from hubport.conversion.draft import Conversion, Draft
from hubport.errors import UsageError
from hubport.mapping.rules import Rules, move
from hubport.sdk.tf1 import heads
from hubport.sdk.tf1.added_layers import AddedLayer, added_layers, meant_layer
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.heads import Head, output_layer
from hubport.sdk.tf1.layers import dense, norm, untied_output
from hubport.sdk.tf1.linear_head import LinearHead
from hubport.sdk.tf1.model import Encoder, Tf1Model, assemble
from hubport.sdk.tf1.other_heads import needed_by
from hubport.sources.tf1 import Tf1Checkpoint, within

PREDICTIONS, SENTENCES, SQUAD = "cls/predictions", "cls/seq_relationship", "cls/squad"

_CONDITIONAL_SPANS = ("start_logits", "end_logits", "answer_class")


def assemble_with_head(
    checkpoint: Tf1Checkpoint, config: Config, model: Tf1Model, encoder: Encoder
) -> Conversion:
    """Find BERT's pooler and heads, choose among them by `--task` and `--part`, and finish."""
    draft, pooler = config.draft, within(encoder.tower, "pooler")
    has_pooler = checkpoint.has(f"{pooler}/*")
    known = [within(encoder.tower, name) for name in ("embeddings", "encoder", "pooler")]
    added = added_layers(checkpoint, [*known, PREDICTIONS, SENTENCES, SQUAD, *_CONDITIONAL_SPANS])
    offered = list(_fine_tuned(checkpoint, draft, added))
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
    }
    # A layer that the encoder computes with, such as an adapter, is no head whatever its scope.
    inside = needed_by(checkpoint, encoder.rules) if added else set()
    for layer in (layer for layer in added if layer.weight not in inside):
        others |= dict.fromkeys((layer.weight, layer.bias), "fine-tuned head")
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


def _fine_tuned(
    checkpoint: Tf1Checkpoint, draft: Draft, added: Sequence[AddedLayer]
) -> Iterator[Head]:
    task, part = draft.recipe.task, checkpoint.part
    if task in (heads.NO_HEAD.task, heads.MASKED_LM.task):
        if part is not None:
            raise UsageError(f"--task {task} uses no fine-tuned head", hint="leave --part out")
        return
    full_names = {usual: name for name, usual in checkpoint.usual.items()}
    if has_squad := part is None and checkpoint.has(f"{SQUAD}/*"):
        weight = full_names.get(f"{SQUAD}/output_weights", "")
        yield Head(heads.SQUAD, output_layer(f"{SQUAD}/", "logits"), scope=weight)
    if has_squad and task == heads.SQUAD.task:
        return
    if meant := meant_layer(checkpoint, draft, added):
        (count,) = checkpoint.shape(meant.bias, rank=1)
        layer = LinearHead.in_graph(checkpoint.graph, draft, meant.weight, meant.bias, count)
        has_pooler = checkpoint.has(within(checkpoint.tower, "pooler/*"))
        for head in layer.as_heads(meant.rules, has_pooler=has_pooler, spans=not has_squad):
            yield dataclasses.replace(head, scope=full_names[meant.weight])
        if len(added) > 1 and not checkpoint.graph.multiplies_by(meant.weight):
            draft.warnings.append(
                f"No graph shows that {meant.weight} is a whole head, and not one of its layers. "
                "Their shapes suggest so, and parity cannot tell."
            )
