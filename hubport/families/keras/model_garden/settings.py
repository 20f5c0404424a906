"""The config and tokenizer of a Model Garden BERT, which seldom comes with a config file."""

from dataclasses import replace

from hubport.families.keras.model_garden.graph import ForwardPass
from hubport.families.keras.model_garden.weights import (
    POSITIONS,
    TYPES,
    WORDS,
    Weights,
    layer_count,
)
from hubport.sdk.tf1 import Dataflow, Graph, vocabulary
from hubport.sdk.tf1.config import ACTIVATION, HEADS, Config

_NORM_FIRST = "norm_first"
_USUAL_EPSILON = 1e-12
_USUAL_ACTIVATION = "gelu_new"  # the Model Garden's "gelu" is the tanh form


def record_encoder(
    config: Config, weights: Weights, traced: Graph | None, dataflow: Dataflow
) -> None:
    """`traced` is the graph of a TF2 SavedModel, and `dataflow` that of a TF1 checkpoint."""
    _record_sizes(config, weights)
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


def plan_tokenizer(config: Config, weights: Weights) -> vocabulary.Described | None:
    """TF Hub's older exports carry their casing as a variable."""
    if (flag := weights.tensors.get(vocabulary.CASING)) and flag.size == 1:
        own = {vocabulary.CASING: bool(flag.read())}
        config = replace(config, files={vocabulary.CASING_VARIABLE: own, **config.files})
    length = config["max_position_embeddings"]
    return vocabulary.plan_tokenizer(config, vocabulary.wordpiece, max_length=length)


def _record_sizes(config: Config, weights: Weights) -> None:
    width, inner = weights.shape("layer_0/intermediate/kernel")[:2]
    config.from_shapes(
        vocab_size=weights.shape(WORDS)[0],
        max_position_embeddings=weights.shape(POSITIONS)[0],
        type_vocab_size=weights.shape(TYPES)[0],
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layer_count(weights.tensors),
    )
    if len(query := weights.shape("layer_0/self_attention/query/kernel")) == 3:
        config.from_shapes(num_attention_heads=query[1])
    else:
        config.count(HEADS, None, what="the number of attention heads", dividing=width)
