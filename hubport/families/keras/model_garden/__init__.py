"""BERT as TF Hub and the Model Garden save it: a SavedModel, or an object checkpoint."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hubport.sdk import TENSORFLOW, Conversion, Draft, Family, Reference, Target, probes
from hubport.sdk.architectures import bert
from hubport.sdk.keras import SAVED_MODEL, KerasCheckpoint, include_saved_model
from hubport.sdk.tf1 import Dataflow, Graph, heads, read_saved_model, vocabulary
from hubport.sdk.tf1.config import ACTIVATION, HEADS, Config
from hubport.sdk.tf1.heads import Head
from hubport.sdk.tf1.linear_head import LinearHead
from hubport.sdk.tf1.vocabulary import CASING_SWITCH

from .graph import ForwardPass, head_outcome, head_reading
from .weights import LM_HEAD, LOGITS, POOLER, SENTENCE_LOGITS, Weights, layer_count, unused_parts

if TYPE_CHECKING:
    from .reference import ModelGardenRequest

_NO_DATAFLOW = Dataflow(Graph({}), {})
_NORM_FIRST = "norm_first"
_USUAL_EPSILON = 1e-12
_USUAL_ACTIVATION = "gelu_new"  # the Model Garden's "gelu" is the tanh form


def _matches(checkpoint: KerasCheckpoint) -> bool:
    return checkpoint.files == checkpoint.path and layer_count(checkpoint.tensors) > 0


def plan_encoder(
    checkpoint: KerasCheckpoint, draft: Draft, dataflow: Dataflow = _NO_DATAFLOW
) -> Conversion:
    """The graph is that of a TF2 SavedModel, or a TF1 `dataflow`, which only the plan reads."""
    tensors, saved_model = checkpoint.tensors, checkpoint.saved_model
    draft.refuse_part()
    include_saved_model(draft)
    weights, settings, config = Weights(tensors), draft.settings, Config.read(draft)
    traced = read_saved_model(draft.depend_on(saved_model / SAVED_MODEL)) if saved_model else None
    _record_encoder(config, weights, traced, dataflow)
    head = heads.choose(draft, _heads(weights, draft, traced, dataflow))
    task, suffix = head.kind.task, head.kind.suffix
    settings.record("architecture", **bert.BERT.class_settings(suffix))
    tokenizer = _plan_tokenizer(config, weights)

    has_pooler = head.kind is heads.CLASSIFIER or (not suffix and weights.has(POOLER, "/kernel"))
    body = [
        weights.encoder(settings[bert.WIDTH]),
        weights.dense(POOLER, "pooler") if has_pooler else [],
    ]
    request: ModelGardenRequest = {
        "prefix": checkpoint.path,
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
        rules=[body, head.rules, checkpoint.leftovers, unused_parts(task)],
        roles=bert.BERT.roles(settings, suffix, labels=head.outputs, lacks_pooler=not has_pooler),
        target=Target(f"AutoModel{suffix}", absent_modules=() if has_pooler else ("pooler",)),
        reference=Reference(TENSORFLOW, f"{__name__}.reference", request),
    )


def _record_encoder(
    config: Config, weights: Weights, traced: Graph | None, dataflow: Dataflow
) -> None:
    """`traced` is the graph of a TF2 SavedModel, and `dataflow` that of a TF1 checkpoint."""
    config.from_shapes(**(sizes := weights.sizes()))
    if len(query := weights.shape("layer_0/self_attention/query/kernel")) == 3:
        config.from_shapes(num_attention_heads=query[1])
    else:
        config.count(HEADS, None, what="the number of attention heads", dividing=sizes[bert.WIDTH])
    config.draft.settings.record("architecture", pad_token_id=0)
    config.optional("hidden_dropout_prob", "attention_probs_dropout_prob", "initializer_range")

    draft, forward = config.draft, ForwardPass.find(traced) if traced else None
    if forward:
        activation, epsilon = forward.activation(), forward.epsilon()
    else:
        activation = dataflow.activation(weights.name("layer_0/intermediate/bias"))
        epsilon = dataflow.epsilon(weights.name("layer_0/output_layer_norm/gamma"))
    config.activation(activation, usual=_USUAL_ACTIVATION)
    config.epsilon(epsilon, usual=_USUAL_EPSILON)
    stated = [flag for _, flag in config.stated(_NORM_FIRST)]
    doubt = f"that each layer normalises last ({_NORM_FIRST}=false), as no graph was run"
    draft.hint(_NORM_FIRST, False, doubt, is_needed=not (traced or stated))
    if forward.is_pre_norm() if forward else any(stated):
        draft.refusals.add("the layers normalise first (norm_first), and those of BERT do not")
    elif forward and activation is None and ACTIVATION not in draft.recipe.set:
        draft.refusals.add(
            "the graph's activation is none that hubport knows",
            hint=f"name it with --set {ACTIVATION}=NAME",
        )


def _plan_tokenizer(config: Config, weights: Weights) -> vocabulary.Described | None:
    """TF Hub's older exports carry their casing as a variable."""
    if (flag := weights.tensors.get(vocabulary.CASING)) and flag.size == 1:
        own = {vocabulary.CASING: bool(flag.read())}
        config = replace(config, files={vocabulary.CASING_VARIABLE: own, **config.files})
    length = config["max_position_embeddings"]
    return vocabulary.plan_tokenizer(config, vocabulary.wordpiece, max_length=length)


def _heads(weights: Weights, draft: Draft, traced: Graph | None, dataflow: Dataflow) -> list[Head]:
    """What the checkpoint can become, with its default first."""
    offered = []
    if is_pretrained := weights.has(LM_HEAD, "/output_bias/bias"):
        tie = partial(draft.settings.record, "architecture", tie_word_embeddings=True)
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


FAMILY = Family(
    name="model_garden",
    reads=KerasCheckpoint,
    matches=_matches,
    plan=plan_encoder,
    refines=("transformers",),
    switches=CASING_SWITCH,
    takes="the BERT of TF Hub and the Model Garden",
    becomes="Bert",
    reference="the SavedModel itself, or else a forward pass that the report names",
    page="tensorflow-objects.md",
)
