"""Google's own BERT code, on a TensorFlow that no longer has `contrib`."""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from .. import disclosures
from ..tensorflow.setup import import_tensorflow
from .forward import Forward

tf = import_tensorflow().compat.v1

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class GoogleBert(Forward):
    name = "Google's BERT code"

    def _disclose(self, layers: list[str]) -> None:
        if layers:
            disclosures.patch("the heads on top of Google's BERT code are reimplemented")
        disclosures.patch(
            "in Google's BERT code, the activation and tf.contrib's layer norm are stand-ins"
        )

    def _states(self, inputs: dict[str, Any]) -> list[Any]:
        def shape(name: str) -> list[int]:
            return self._variables.shapes[self._variables.in_tower(name)]

        modeling = import_modeling(self._config.epsilon())
        config = modeling.BertConfig(
            *shape("embeddings/word_embeddings"),
            num_hidden_layers=len(self._variables.scopes(r"encoder/layer_\d+")),
            num_attention_heads=self._config.head_count(),
            intermediate_size=shape("encoder/layer_0/intermediate/dense/kernel")[1],
            hidden_act=self._activation,
            max_position_embeddings=shape("embeddings/position_embeddings")[0],
            type_vocab_size=shape("embeddings/token_type_embeddings")[0],
        )
        weights = {}

        def fed(name: str, shape: Any, **_: Any) -> Any:
            """In a variable's place, whose random start would take seconds to lay out."""
            placeholder, inner = tf.placeholder(tf.float32, shape), name.partition("/")[2]
            if not inner.startswith("pooler/"):
                weights[placeholder] = self._get(inner)
            return placeholder

        with tf.Graph().as_default(), tf.variable_scope("", custom_getter=fed):
            given = [tf.constant(inputs[name], tf.int32) for name in _INPUTS]
            model = modeling.BertModel(config, False, *given, use_one_hot_embeddings=False)
            states = [model.get_embedding_output(), *model.get_all_encoder_layers()]
            with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
                return list(session.run(states, weights))


def import_modeling(epsilon: float = 1e-12) -> Any:
    """Its modeling.py, whose layer norms from now on use `epsilon`."""
    contrib: Any = sys.modules.setdefault("tensorflow.contrib", ModuleType("tensorflow.contrib"))
    contrib.layers = SimpleNamespace(layer_norm=partial(_layer_norm, epsilon=epsilon))
    from bert import modeling

    modeling.contrib_layers = contrib.layers
    return modeling


def _layer_norm(inputs: Any, scope: str | None, epsilon: float, **_: int) -> Any:
    """Over the last axis, which is all that BERT asks for."""
    with tf.variable_scope(scope, "LayerNorm"):
        beta, gamma = (tf.get_variable(name, inputs.shape[-1:]) for name in ("beta", "gamma"))
        mean, variance = tf.nn.moments(inputs, [inputs.shape.rank - 1], keep_dims=True)
        return tf.nn.batch_normalization(inputs, mean, variance, beta, gamma, epsilon)
