"""Configures Mesh TensorFlow. gin parses the file, and nothing that it imports or calls is run."""

from __future__ import annotations

import copy
import math
from pathlib import Path
from typing import Any, Mapping

import gin
from gin import config_parser

from hubport.reference.workers import disclosures
from hubport.reference.workers.wire import File

STACKS = ("encoder", "decoder")
_OF_THE_MODEL = {
    *("make_bitransformer", "make_layer_stack", "Bitransformer", "Unitransformer", "LayerStack"),
    *("SelfAttention", "EncDecAttention", "DenseReluDense", "VocabEmbedding"),
    *("sublayer_rms_norm", "sublayer_dropout", "unit_scaling_convention"),
}
_ACTIVATIONS = {"gelu_new": "gelu", "silu": "swish"}
_USUAL = """
encoder/make_layer_stack.layers = [@SelfAttention, @DenseReluDense]
decoder/make_layer_stack.layers = [@SelfAttention, @EncDecAttention, @DenseReluDense]
LayerStack.sublayers_initial = []
LayerStack.sublayers_per_layer = [@sublayer_rms_norm, @sublayer_call_layer, @sublayer_residual]
LayerStack.sublayers_final = [@sublayer_rms_norm]
SelfAttention.relative_attention_type = "bias_shared"
Unitransformer.positional_embedding = False
Unitransformer.max_length = 512
"""


class _WithoutCalls(gin.config.ParserDelegate):  # type: ignore[misc]
    def configurable_reference(self, scoped_selector: str, evaluate: bool) -> Any:
        return None if evaluate else super().configurable_reference(scoped_selector, evaluate)


class Options:
    def __init__(self, path: File | None, shapes: Mapping[str, list[int]]) -> None:
        self._stated: dict[tuple[str, str], Any] = {}
        if path:
            self._bind(Path(path).read_text(encoding="utf-8-sig"))
        else:
            _bind_usual(shapes)
        self.config = {
            "layer_norm_epsilon": self._first(
                "layer_norm_epsilon", "sublayer_rms_norm.epsilon", "LayerStack.norm_epsilon"
            ),
            "dropout_rate": self._first(
                "dropout_rate", "LayerStack.dropout_rate", "sublayer_dropout.dropout_rate"
            ),
        }
        """By their keys in config.json."""
        encoder, decoder = (_depth(shapes, stack) for stack in STACKS)
        if decoder > encoder:
            self.config["decoder_layers"] = decoder
        if self.get("sublayer_rms_norm.epsilon") is None:
            # This release no longer passes `norm_epsilon` on, as the one that wrote it did.
            gin.bind_parameter("sublayer_rms_norm.epsilon", self.config["layer_norm_epsilon"])
        if self.get("DenseReluDense.activation") is None:
            *gate, name = disclosures.hint("feed_forward_proj", "relu").split("-")
            activation = [_ACTIVATIONS.get(name, name), *("linear" for _ in gate)]
            gin.bind_parameter("DenseReluDense.activation", activation)
        lengths = self.get("run.sequence_length")
        length = lengths.get("inputs") if isinstance(lengths, dict) else lengths
        self.length: int = length or disclosures.hint("model_max_length")

    def get(self, key: str, scope: str = "encoder") -> Any:
        """What the file says of `Configurable.parameter`, or None."""
        value = self._stated.get((scope, key), self._stated.get(("", key)))
        return copy.deepcopy(value)  # this is how gin expands macros

    def _first(self, hint: str, *keys: str) -> Any:
        stated = [value for value in map(self.get, keys) if value is not None]
        return stated[0] if stated else disclosures.hint(hint)

    def _bind(self, text: str) -> None:
        for each in config_parser.ConfigParser(text, _WithoutCalls(skip_unknown=True)):
            if not isinstance(each, config_parser.BindingStatement):
                continue
            owner = each.selector.rpartition(".")[2]
            self._stated[each.scope, f"{owner}.{each.arg_name}"] = each.value
            if not each.arg_name:
                macro = f"{each.scope}/{each.selector}".lstrip("/")
                gin.bind_parameter((macro, "gin.macro", "value"), each.value)
            elif owner in _OF_THE_MODEL and each.arg_name != "loss_fn":
                gin.bind_parameter((each.scope, owner, each.arg_name), each.value)


def _bind_usual(shapes: Mapping[str, list[int]]) -> None:
    """T5's options, at the sizes of the variables."""
    attention = "encoder/block_000/layer_000/SelfAttention"
    heads, buckets = shapes[f"{attention}/relative_attention_bias"]
    width, *inner = shapes[f"{attention}/q"]
    bindings: dict[str, Any] = {
        "Unitransformer.d_model": width,
        "Unitransformer.vocab_divisor": 1,
        "Unitransformer.shared_embedding_and_softmax_weights": "decoder/logits/kernel"
        not in shapes,
        "SelfAttention.num_heads": heads,
        "SelfAttention.key_value_size": math.prod(inner) // heads,
        "SelfAttention.combine_dims": len(inner) == 1,
        "SelfAttention.relative_attention_num_buckets": buckets,
        "DenseReluDense.hidden_size": shapes[
            "encoder/block_000/layer_001/DenseReluDense/wo/kernel"
        ][0],
    }
    for stack in STACKS:
        bindings[f"{stack}/make_layer_stack.num_layers"] = _depth(shapes, stack)
    if "encoder/final_layer_norm/scale" in shapes:  # any two values ask for the first names
        bindings.update({"LayerStack.dropout_rate": 0.0, "LayerStack.norm_epsilon": 0.0})
    gin.parse_config(_USUAL)
    for key, value in bindings.items():
        gin.bind_parameter(key, value)


def _depth(shapes: Mapping[str, list[int]], stack: str) -> int:
    return len({name.split("/")[1] for name in shapes if name.startswith(f"{stack}/block_")})
