"""The config and tokenizer of a Model Garden BERT, which seldom comes with a config file."""

from dataclasses import replace
from pathlib import Path

from hubport.formats.tf_graph import read_saved_model
from hubport.origins.tensorflow.keras.model_garden_graph import ForwardPass
from hubport.origins.tensorflow.keras.model_garden_weights import (
    POSITIONS,
    TYPES,
    WORDS,
    Weights,
    layer_count,
)
from hubport.origins.tensorflow.research import vocabulary
from hubport.origins.tensorflow.research.config import ACTIVATION, HEADS, Config

_USUAL_EPSILON = 1e-12
_USUAL_ACTIVATION = "gelu_new"  # the Model Garden's "gelu" is the tanh form


def record_encoder(config: Config, weights: Weights, saved_model: Path | None) -> None:
    _record_sizes(config, weights)
    config.optional("hidden_dropout_prob", "attention_probs_dropout_prob", "initializer_range")

    draft, forward = config.draft, None
    if saved_model:
        graph = read_saved_model(draft.depend_on(saved_model / "saved_model.pb"))
        forward = ForwardPass.find(graph)
    activation = forward.activation() if forward else None
    config.activation(activation, usual=_USUAL_ACTIVATION)
    config.epsilon(forward.epsilon() if forward else None, usual=_USUAL_EPSILON)
    if forward is None:
        draft.unproved.append("that each layer normalises last, which no graph shows")
    elif forward.is_pre_norm():
        draft.refusals.add("the layers normalise first (norm_first), and those of BERT do not")
    elif activation is None and ACTIVATION not in draft.recipe.set:
        draft.refusals.add(
            "the graph's activation is none that hubport knows",
            hint=f"name it with --set {ACTIVATION}=NAME",
        )


def plan_tokenizer(
    config: Config, weights: Weights, saved_model: Path | None
) -> vocabulary.Described | None:
    """TF Hub's older exports carry their vocabulary as an asset, and their casing as a variable."""
    companions = config.draft.companions
    if saved_model:
        given = [*companions.given, saved_model / "assets"]
        config.draft.companions = replace(companions, given=given)
    if (flag := weights.tensors.get(vocabulary.CASING)) and flag.size == 1:
        own = {vocabulary.CASING: bool(flag.read())}
        config = replace(config, files={"the model's own variable": own, **config.files})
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
