"""BERT as TF Hub and the Model Garden save it: a SavedModel, or a checkpoint of either kind."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hubport.architectures.bert import BERT, WIDTH
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle
from hubport.formats.tf_graph import Graph, read_saved_model
from hubport.formats.tf_paths import SAVED_MODEL
from hubport.mapping.rules import Rules, drop
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.tensorflow.keras.model_garden_graph import head_outcome, head_reading
from hubport.origins.tensorflow.keras.model_garden_settings import plan_tokenizer, record_encoder
from hubport.origins.tensorflow.keras.model_garden_weights import (
    LM_HEAD,
    LOGITS,
    POOLER,
    SENTENCE_LOGITS,
    Weights,
    layer_count,
    unused_parts,
)
from hubport.origins.tensorflow.tf1 import heads
from hubport.origins.tensorflow.tf1.checkpoint import TRAINING_STATE
from hubport.origins.tensorflow.tf1.config import Config
from hubport.origins.tensorflow.tf1.files import include_saved_model, read_graph
from hubport.origins.tensorflow.tf1.graph import Dataflow
from hubport.origins.tensorflow.tf1.heads import Head
from hubport.origins.tensorflow.tf1.linear_head import LinearHead
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import TENSORFLOW
from hubport.reference.workers.wire import ModelGardenRequest

_KERAS_OPTIMIZER = [drop(glob, because="optimizer state") for glob in ("*/[mv]", "Adam*/*")]
_NO_DATAFLOW = Dataflow(Graph({}), {})


def recognises(tensors: Mapping[str, Tensor]) -> bool:
    """`tensors` go by their variables' names."""
    return layer_count(tensors) > 0


def plan_name_based(bundle: Bundle, draft: Draft) -> Conversion:
    """A checkpoint with no object graph, whose keys are the names themselves."""
    for path in bundle.files:
        draft.depend_on(path)
    _, graph = read_graph(bundle.prefix, draft)
    dataflow = Dataflow(graph, {name: name for name in bundle.tensors})
    drops = [TRAINING_STATE, _KERAS_OPTIMIZER]
    return plan(bundle, draft, bundle.tensors, drops, saved_model=None, dataflow=dataflow)


def plan(
    bundle: Bundle,
    draft: Draft,
    tensors: Mapping[str, Tensor],
    drops: Rules,
    *,
    saved_model: Path | None,
    dataflow: Dataflow = _NO_DATAFLOW,
) -> Conversion:
    """The graph is that of a TF2 `saved_model`, or else a TF1 one, which only the plan reads."""
    draft.refuse_part()
    include_saved_model(draft)
    weights, settings, config = Weights(tensors), draft.settings, Config.read(draft)
    traced = read_saved_model(draft.depend_on(saved_model / SAVED_MODEL)) if saved_model else None
    record_encoder(config, weights, traced, dataflow)
    head = heads.choose(draft, _heads(weights, draft, traced, dataflow))
    task, suffix = head.kind.task, head.kind.suffix
    settings.record("architecture", **BERT.class_settings(suffix))
    tokenizer = plan_tokenizer(config, weights)

    has_pooler = head.kind is heads.CLASSIFIER or (not suffix and weights.has(POOLER, "/kernel"))
    body = [weights.encoder(settings[WIDTH]), weights.dense(POOLER, "pooler") if has_pooler else []]
    request: ModelGardenRequest = {
        "prefix": bundle.prefix,
        "saved_model": saved_model,
        "head": head.kind.name,
        "tokenizer": tokenizer,
        "configs": config.own_files,
        "texts": [*([text] for text in probes.TEXTS), *probes.PAIRS],
    }
    return draft.finish(
        origin="TensorFlow Model Garden BERT",
        task=task,
        tensors=tensors,
        rules=[body, head.rules, drops, unused_parts(task)],
        roles=BERT.roles(settings, suffix, labels=head.outputs, lacks_pooler=not has_pooler),
        target=Target(f"AutoModel{suffix}", absent_modules=() if has_pooler else ("pooler",)),
        reference=Reference(TENSORFLOW, "model_garden.bert", request),
    )


def _heads(weights: Weights, draft: Draft, traced: Graph | None, dataflow: Dataflow) -> list[Head]:
    """What the checkpoint can become, with its default first."""

    def tie() -> None:
        draft.settings.record("architecture", tie_word_embeddings=True)

    offered = []
    if is_pretrained := weights.has(LM_HEAD, "/output_bias/bias"):
        offered += [Head(heads.NO_HEAD), Head(heads.MASKED_LM, weights.lm_head(), tie)]
        if draft.recipe.task is None:
            draft.notes.append(
                "The encoder is converted with its pooler; see also --task fill-mask."
            )
    if weights.has(LOGITS, "/kernel") and (draft.recipe.task or not is_pretrained):
        offered += _linear_heads(weights, draft, traced, dataflow)
    return offered


def _linear_heads(
    weights: Weights, draft: Draft, traced: Graph | None, dataflow: Dataflow
) -> list[Head]:
    """The Model Garden has called the layers of all three kinds `predictions/transform/logits`."""
    kernel, bias = weights.name(LOGITS, "/kernel"), weights.name(LOGITS, "/bias")
    count = weights.shape(LOGITS, "/kernel")[1]
    layer = LinearHead.in_graph(dataflow, draft, kernel, bias, count)
    if kernel.endswith(f"{SENTENCE_LOGITS}/kernel"):
        layer = replace(layer, reading="pooler")
    elif traced:
        layer = replace(layer, reading=head_reading(traced), outcome=head_outcome(traced))
    has_pooler = weights.has(POOLER, "/kernel")
    return layer.as_heads(weights.dense(LOGITS, "logits"), has_pooler=has_pooler)
