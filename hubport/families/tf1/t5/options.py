"""Mesh TensorFlow's options: those that become settings, and those that are refused."""

from typing import Any

from hubport.families.tf1.t5.gin import Gin
from hubport.sdk import Draft, Origin, Text
from hubport.sdk.architectures import t5
from hubport.sdk.tf1 import is_own

FILE = "operative_config.gin"
USUAL_LENGTH = 512
LAYERS = {
    "encoder": {"attention": "SelfAttention", "feed_forward": "DenseReluDense"},
    "decoder": {
        "attention": "SelfAttention",
        "cross_attention": "EncDecAttention",
        "feed_forward": "DenseReluDense",
    },
}
"""The class of each layer of a block, by its role."""

_NORM, _DROPOUT = "@sublayer_rms_norm", "@sublayer_dropout"
_FIXED: dict[str, Any] = {
    "run.model_type": "bitransformer",
    "make_bitransformer.encoder_name": "encoder",
    "make_bitransformer.decoder_name": "decoder",
    "make_bitransformer.bitransformer_cls": "@Bitransformer",
    "make_layer_stack.block_scope": True,
    "make_layer_stack.layer_stack_cls": "@LayerStack",
    "get_vocab_embedding_cls.cls": "@VocabEmbedding",
    "shift_targets.bos_id": 0,
    "shift_targets.eos_id": 1,
    "unit_scaling_convention.value": False,
    "Bitransformer.shared_embedding": True,
    "Unitransformer.positional_embedding": False,
    "LayerStack.sublayers_initial": [_DROPOUT],
    "LayerStack.sublayers_per_layer": [
        _NORM,
        "@sublayer_call_layer",
        _DROPOUT,
        "@sublayer_residual",
    ],
    "LayerStack.sublayers_final": [_NORM, _DROPOUT],
    "SelfAttention.fold_scaling_into_initializer": True,
    "SelfAttention.relative_attention_type": "bias_shared",
}
_FREE = {
    "Bitransformer": "",
    "VocabEmbedding": "",
    "Unitransformer": "d_model shared_embedding_and_softmax_weights vocab_divisor max_length name "
    "label_smoothing z_loss loss_fn loss_denominator loss_on_targets_only token_dropout_rate",
    "LayerStack": "dropout_rate norm_epsilon recompute_grads",
    "SelfAttention": "num_heads key_value_size relative_attention_num_buckets combine_dims "
    "dropout_rate z_loss_coeff hyperprompt_task_num",
    "EncDecAttention": "dropout_rate z_loss_coeff",
    "DenseReluDense": "hidden_size activation dropout_rate",
}
"""The parameters that are read, or that only training uses. Any other must be switched off."""
_ACTIVATIONS = {"gelu": "gelu_new", "swish": "silu"} | {
    name: name for name in ("relu", "sigmoid", "tanh", "linear")
}
_SHAPES = {
    "Unitransformer.d_model": t5.WIDTH,
    "SelfAttention.num_heads": "num_heads",
    "SelfAttention.key_value_size": "d_kv",
    "SelfAttention.relative_attention_num_buckets": t5.BUCKETS,
    "DenseReluDense.hidden_size": "d_ff",
}


def read_options(draft: Draft) -> Gin:
    """Without the file, the options are those of Google's releases."""
    beside = draft.companions.checkpoint.with_name(FILE)
    path = beside if beside.is_file() else draft.companions.find(FILE, f"*{FILE}")
    if path is None:
        draft.unproved.append(f"that the model has T5's usual options: there is no {FILE}")
    elif not is_own(path, draft):
        draft.unproved.append(f"that {path.name} is this model's: it did not come with it")
    gin = Gin(path and draft.depend_on(path, Text.LIST))
    _refuse_other_models(gin, draft)
    return gin


def _refuse_other_models(gin: Gin, draft: Draft) -> None:
    faults = {}
    for stack, layers in LAYERS.items():
        for key in gin.bound(stack):
            if not _is_supported(gin, key, stack):
                faults[key] = gin.get(key, scope=stack)
        listed = gin.get("make_layer_stack.layers", scope=stack)
        if listed is not None and listed != [f"@{each}" for each in layers.values()]:
            faults[f"{stack}/make_layer_stack.layers"] = listed
    for key, value in faults.items():
        draft.refusals.add(f"transformers' T5 cannot follow {key} = {value!r:.200} in {FILE}")


def _is_supported(gin: Gin, key: str, stack: str) -> bool:
    owner, _, parameter = key.partition(".")
    if key in _FIXED:
        is_unread = owner == "LayerStack" and _is_legacy(gin, stack)
        return is_unread or gin.get(key, scope=stack) == _FIXED[key]
    if owner not in _FREE or parameter in _FREE[owner].split():
        return True
    value = gin.get(key, scope=stack)
    if owner == "EncDecAttention" and parameter != "relative_attention_type":
        return bool(value == gin.get(f"SelfAttention.{parameter}", scope=stack))
    if key == "SelfAttention.num_memory_heads":
        return value in (0, gin.get("SelfAttention.num_heads", scope=stack))
    return not value


def _is_legacy(gin: Gin, stack: str) -> bool:
    """The first releases had one fixed order of sublayers, which this parameter still asks for."""
    return gin.get("LayerStack.norm_epsilon", scope=stack) is not None


def record_options(gin: Gin, draft: Draft, *, is_gated: bool) -> None:
    """Add what no shape shows to the settings, which must already have the sizes."""
    _refuse_contradictions(gin, draft)
    activation = _in_both_stacks(gin, draft, "DenseReluDense.activation")
    if activation is None and gin.path and not is_gated:
        activation = "relu"  # the first releases had no other, and so no parameter
    usual = "gated-gelu" if is_gated else "relu"
    stated = None if activation is None else _feed_forward(activation, draft, is_gated=is_gated)
    _record(draft, "feed_forward_proj", stated, usual, "the activation")
    # Where both are bound, Mesh TensorFlow is new enough to ignore the second.
    epsilon = _number(gin, draft, "sublayer_rms_norm.epsilon", "LayerStack.norm_epsilon")
    _record(draft, "layer_norm_epsilon", epsilon, 1e-6, "the epsilon of its norms")
    rate = _number(gin, draft, "LayerStack.dropout_rate", "sublayer_dropout.dropout_rate")
    _record(draft, "dropout_rate", rate, 0.1, "the dropout rate")
    inner = (f"{each}.dropout_rate" for each in ("SelfAttention", "DenseReluDense"))
    if any(gin.get(key, rate, stack) != rate for key in inner for stack in LAYERS):
        draft.notes.append("The original had several dropout rates, and transformers has one.")
    if gin.get("decode.beam_size", 1) != 1 or gin.get("decode.temperature"):
        draft.notes.append(f"generate searches greedily by default, unlike decode in {FILE}.")


def longest_input(gin: Gin, draft: Draft) -> int:
    """The length that it was trained on. Its positions are relative, so it runs on any."""
    lengths = gin.get("run.sequence_length")
    length = lengths.get("inputs") if isinstance(lengths, dict) else lengths
    if type(length) is int and length > 0:
        return length
    doubt = f"that it was trained on inputs of {USUAL_LENGTH} tokens (model_max_length)"
    draft.hint("model_max_length", USUAL_LENGTH, doubt)
    return USUAL_LENGTH


def _refuse_contradictions(gin: Gin, draft: Draft) -> None:
    faults = {}
    for stack, depth in t5.DEPTHS.items():
        keys = _SHAPES | {"make_layer_stack.num_layers": depth}
        if stack == "decoder":
            keys["Unitransformer.shared_embedding_and_softmax_weights"] = "tie_word_embeddings"
        for key, setting in keys.items():
            seen = draft.settings[setting]
            if (stated := gin.get(key, seen, stack)) != seen:
                faults[key] = f"{stack}/{key} = {stated!r:.60} in {FILE}, and {setting} is {seen}"
    for fault in faults.values():
        draft.refusals.add(
            f"{fault} by the tensors",
            hint=f"use the {FILE} of this checkpoint; its stacks may differ only in depth",
        )


def _feed_forward(activation: Any, draft: Draft, *, is_gated: bool) -> str | None:
    """Mesh TensorFlow multiplies one projection for each activation that is listed."""
    first, *others = activation if isinstance(activation, list) and activation else [activation]
    name = _ACTIVATIONS.get(str(first))
    stated = f"DenseReluDense.activation = {activation!r:.60} in {FILE}"
    if name is None or others not in ([], ["linear"]):
        draft.refusals.add(f"transformers' T5 cannot follow {stated}")
    elif bool(others) != is_gated:
        draft.refusals.add(f"{stated} contradicts the tensors")
    else:  # transformers takes `gated-gelu`, but not `gelu`, for the tanh form
        return f"gated-{name.removesuffix('_new')}" if is_gated else name
    return None


def _number(gin: Gin, draft: Draft, *keys: str) -> float | None:
    """The first of `keys` that has a value."""
    for key in keys:
        if type(value := _in_both_stacks(gin, draft, key)) in (int, float):
            return float(value)
        if value is not None:
            draft.refusals.add(f"{key} = {value!r:.60} in {FILE} is no number")
    return None


def _in_both_stacks(gin: Gin, draft: Draft, key: str) -> Any:
    encoder, decoder = (gin.get(key, scope=stack) for stack in LAYERS)
    if encoder != decoder and not key.endswith("dropout_rate"):
        draft.refusals.add(
            f"{key} is {encoder!r:.60} in the encoder and {decoder!r:.60} in the decoder, "
            "and transformers' T5 has one value for both"
        )
    return encoder


def _record(draft: Draft, key: str, stated: Any, usual: Any, what: str) -> None:
    origin: Origin = "assumed" if stated is None else "checkpoint"
    draft.settings.record(origin, **{key: usual if stated is None else stated})
    if stated is None:
        draft.hint(key, draft.settings[key], f"that {what} is {draft.settings[key]} ({key})")
