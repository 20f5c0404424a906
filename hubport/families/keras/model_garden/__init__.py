"""BERT as TF Hub and the Model Garden save it: a SavedModel, or an object checkpoint."""

import json
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hubport.sdk import (
    TENSORFLOW,
    Conversion,
    Draft,
    Family,
    Reference,
    Target,
    drop_unknown_heads,
    probes,
    tokenizers,
    unexplained,
)
from hubport.sdk.architectures import bert
from hubport.sdk.keras import SAVED_MODEL, TENSORFLOW_TEXT, KerasCheckpoint, include_saved_model
from hubport.sdk.rules import Rules
from hubport.sdk.tf1 import Dataflow, Graph, heads, read_saved_model, vocabulary
from hubport.sdk.tf1.config import ACTIVATION, HEADS, Config
from hubport.sdk.tf1.heads import Head
from hubport.sdk.tf1.linear_head import LinearHead
from hubport.sdk.tf1.vocabulary import CASING_SWITCH

from .graph import ForwardPass, head_outcome, tokenizes
from .own_heads import OwnHead, beside_encoder, choose_head, find_heads
from .weights import (
    ANY_LOGITS,
    LM_HEAD,
    POOLER,
    SENTENCE_LOGITS,
    Weights,
    layer_count,
    unused_parts,
)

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
    # The graph of a SavedModel that holds several models is that of none of them.
    tensors, saved_model = checkpoint.tensors, None if checkpoint.part else checkpoint.saved_model
    include_saved_model(draft)
    weights, settings, config = Weights(tensors), draft.settings, Config.read(draft)
    traced = read_saved_model(draft.depend_on(saved_model / SAVED_MODEL)) if saved_model else None
    _record_encoder(config, weights, traced, dataflow)
    found = find_heads(checkpoint, traced)
    own = _own_head(checkpoint, draft, found, weights)
    own_pooler = own.pooler(checkpoint) if own else None
    offered = _linear_heads(own, own_pooler, weights, draft, traced, dataflow) if own else []
    head = heads.choose(draft, [*offered, *_pretraining_heads(weights, draft, is_tuned=bool(own))])
    task, suffix = head.kind.task, head.kind.suffix
    settings.record("architecture", **bert.BERT.class_settings(suffix))
    takes_text, folds_case = tokenizes(traced) if traced else (False, False)
    tokenizer = _plan_tokenizer(config, weights, folds_case if takes_text else None)

    has_pooler = head.kind is heads.CLASSIFIER or (not suffix and weights.has(POOLER, "/kernel"))
    body = [
        list(weights.encoder(settings[bert.WIDTH])),
        weights.dense(own_pooler or POOLER, "pooler") if has_pooler else [],
    ]
    known = [checkpoint.leftovers, unused_parts(task)]
    if own and (len(found) > 1 or not own.logits.endswith((ANY_LOGITS, SENTENCE_LOGITS))):
        doubt = f"that {own.logits} is the last layer of the head that is meant"
        draft.hint("head_layer", own.logits, doubt, is_needed=not traced)
    others = _other_heads(checkpoint, found, own, [body, head.rules, known])
    request: ModelGardenRequest = {
        "prefix": checkpoint.path,
        "saved_model": saved_model,
        "part": checkpoint.part.path if checkpoint.part else (),
        "head": head.kind.name,
        "tokenizer": tokenizer,
        "configs": config.own_files,
        "texts": [*([text] for text in probes.TEXTS), *probes.PAIRS],
    }
    return draft.finish(
        origin="TensorFlow Model Garden BERT",
        task=task,
        tensors=tensors,
        rules=[
            body,
            head.rules,
            known,
            drop_unknown_heads(draft, others, has_graph=bool(traced)),
        ],
        roles=bert.BERT.roles(settings, suffix, labels=head.outputs, lacks_pooler=not has_pooler),
        target=Target(f"AutoModel{suffix}", absent_modules=() if has_pooler else ("pooler",)),
        reference=Reference(
            TENSORFLOW_TEXT if takes_text else TENSORFLOW, f"{__name__}.reference", request
        ),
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


def _plan_tokenizer(
    config: Config, weights: Weights, folds_case: bool | None
) -> vocabulary.Described | None:
    """`folds_case` is None unless the model has a preprocessing layer."""
    lower_case = folds_case
    # TF Hub's older exports carry their casing as a variable.
    if lower_case is None and (flag := weights.tensors.get(vocabulary.CASING)) and flag.size == 1:
        lower_case = bool(flag.read())
    if lower_case is not None:
        own = {vocabulary.CASING: lower_case}
        config = replace(config, files={vocabulary.CASING_VARIABLE: own, **config.files})
    kind = vocabulary.wordpiece if folds_case is None else _preprocessing_layer
    return vocabulary.plan_tokenizer(config, kind, max_length=config["max_position_embeddings"])


def _preprocessing_layer(
    config: Config, max_length: int
) -> tuple[tokenizers.Tokenizer, vocabulary.Described]:
    tokenizer, described = vocabulary.wordpiece(config, max_length)
    lower_case = json.loads(tokenizer.files["tokenizer_config.json"])[vocabulary.CASING]
    config.draft.warnings.append(
        "The original's preprocessing layer cuts every text to its seq_length (128 unless it was "
        "changed). Pass that as max_length, with truncation=True, to treat long texts alike."
    )
    return tokenizers.as_tensorflow_text(tokenizer, lower_case=lower_case), described


def _own_head(
    checkpoint: KerasCheckpoint, draft: Draft, found: list[OwnHead], weights: Weights
) -> OwnHead | None:
    """The fine-tuned head that is meant, if one is."""
    task, part = draft.recipe.task, None if checkpoint.part else draft.recipe.part
    if weights.has(LM_HEAD, "/output_bias/bias") and not (task or part):
        # In pretraining, a layer of such a name predicts the next sentence.
        found = [head for head in found if not head.logits.endswith((ANY_LOGITS, SENTENCE_LOGITS))]
    if found and task not in (heads.NO_HEAD.task, heads.MASKED_LM.task):
        return choose_head(found, draft, part)
    if part:
        draft.refuse_part()
    return None


def _other_heads(
    checkpoint: KerasCheckpoint, found: list[OwnHead], own: OwnHead | None, rules: Rules
) -> list[str]:
    """The weights outside the encoder and the chosen head that none of the `rules` accounts for."""
    layers = [f"{scope}/" for head in found for scope in (head.logits, *head.hidden)]
    names = {
        *beside_encoder(checkpoint),
        *(n for n in checkpoint.weights if n.startswith(tuple(layers))),
    }
    if own:
        scope = own.logits.removesuffix("/logits")
        names = {name for name in names if not name.startswith(f"{scope}/")}
    return unexplained(names, rules)


def _pretraining_heads(weights: Weights, draft: Draft, *, is_tuned: bool) -> list[Head]:
    """With the default first."""
    if not weights.has(LM_HEAD, "/output_bias/bias"):
        return []
    if draft.recipe.task is None and not is_tuned:
        draft.notes.append("The encoder is converted with its pooler; see also --task fill-mask.")
    tie = partial(draft.settings.record, "architecture", tie_word_embeddings=True)
    return [Head(heads.NO_HEAD), Head(heads.MASKED_LM, weights.lm_head(), tie)]


def _linear_heads(
    own: OwnHead,
    own_pooler: str | None,
    weights: Weights,
    draft: Draft,
    traced: Graph | None,
    dataflow: Dataflow,
) -> list[Head]:
    """The Model Garden has called the layers of all three kinds `predictions/transform/logits`."""
    kernel, bias = f"{own.logits}/kernel", f"{own.logits}/bias"
    layer = LinearHead.in_graph(dataflow, draft, kernel, bias, weights.shape(kernel)[1])
    if own.traced:
        layer = replace(layer, reading=own.traced.reading, outcome=own.traced.outcome)
    if traced and own.logits.endswith(ANY_LOGITS):
        layer = replace(layer, outcome=head_outcome(traced) or layer.outcome)
    if own_pooler or (own.is_the_gardens and not own.traced):
        layer = replace(layer, reading="pooler")
    if traced and layer.outcome in ("softmax", "sigmoid"):
        draft.notes.append(
            f"The model returns logits, to which the original applies {layer.outcome}."
        )
    has_pooler = bool(own_pooler) or weights.has(POOLER, "/kernel")
    return layer.as_heads(weights.dense(own.logits, "logits"), has_pooler=has_pooler)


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
