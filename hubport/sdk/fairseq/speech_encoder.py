"""The encoder that wav2vec 2.0 and its relatives share: convolutions, positions, then layers."""

from collections.abc import Callable

from hubport.architectures.wav2vec2 import TAPS, WIDTH
from hubport.conversion.draft import Draft
from hubport.mapping.rules import Rules, drop, identity, module, move, repeat, under
from hubport.sdk.fairseq import layers
from hubport.sdk.fairseq.speech_checkpoint import CONVOLUTIONS, SpeechCheckpoint

Part = Callable[[SpeechCheckpoint, Draft], Rules]
"""Records the settings of a part of the model, and returns its rules."""

POSITIONS, LAYERS = "encoder.pos_conv", "encoder.layers"
NORMS = {"default": "group", "layer_norm": "layer"}

PRETRAINING = {
    "hidden_dropout": ("dropout", 0.1),
    "attention_dropout": ("attention_dropout", 0.1),
    "activation_dropout": ("activation_dropout", 0.0),
    "feat_proj_dropout": ("dropout_input", 0.0),
    "layerdrop": ("encoder_layerdrop", 0.0),
    "mask_time_prob": ("mask_prob", 0.65),
    "mask_time_length": ("mask_length", 10),
    "mask_feature_prob": ("mask_channel_prob", 0.0),
    "mask_feature_length": ("mask_channel_length", 10),
}
FINE_TUNING = PRETRAINING | {
    "hidden_dropout": ("dropout", 0.0),
    "attention_dropout": ("attention_dropout", 0.0),
    "final_dropout": ("final_dropout", 0.0),
    "layerdrop": ("layerdrop", 0.0),
    "mask_time_prob": ("mask_prob", 0.5),
    "apply_spec_augment": ("apply_mask", False),
}


def plan_encoder(speech: SpeechCheckpoint, draft: Draft, positions: Part, stack: Part) -> Rules:
    """Record the encoder's settings, and return its rules."""
    _record_convolutions(speech, draft)
    _record_transformer(speech, draft)
    training = FINE_TUNING if speech.is_fine_tuned else PRETRAINING
    layers.record_options(draft, speech.checkpoint.model, training)
    masks = draft.settings["mask_time_prob"] or draft.settings["mask_feature_prob"]
    rules: Rules = [
        _convolutions(draft),
        _projection(speech, draft),
        move("mask_emb", "mask") if masks else drop("mask_emb", because="the model masks nothing"),
        under(POSITIONS, "positions", positions(speech, draft)),
        module("encoder.layer_norm", "encoder_norm"),
        stack(speech, draft),
    ]
    return under(speech.scope, "", rules)


def normed_positions(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    """One convolution with a weight norm."""
    record_position_kernel(speech, draft, "0.weight_v")
    return [move(f"0.{name}", name) for name in ("weight_g", "weight_v", "bias")]


def record_position_kernel(
    speech: SpeechCheckpoint, draft: Draft, name: str, taps_key: str = TAPS
) -> None:
    width, group, taps = speech.shape(f"{POSITIONS}.{name}", rank=3)
    sizes = {taps_key: taps, "num_conv_pos_embedding_groups": max(1, width // group)}
    draft.settings.record("shape", **sizes)


def transformer_layers(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    inner, _ = speech.shape(f"{LAYERS}.0.fc1.weight", rank=2)
    draft.settings.record("shape", intermediate_size=inner)
    layers.record_activation(draft, speech.encoder, "hidden_act", default="gelu")
    return in_each_layer(draft, layers.ENCODER_LAYER)


def in_each_layer(draft: Draft, rules: Rules) -> Rules:
    return repeat(draft.settings["num_hidden_layers"], LAYERS + ".{n}", "layer.{n}", rules)


def _record_convolutions(speech: SpeechCheckpoint, draft: Draft) -> None:
    channels, kernels, strides = map(list, zip(*speech.convolutions(), strict=True))
    if (mode := str(speech.encoder.get("extractor_mode", "default"))) not in NORMS:
        draft.refusals.add(f"extractor_mode is {mode!r}, which fairseq does not define")
    # The rules hold the tensors to these, so they cannot be overridden.
    draft.settings.record(
        "shape",
        conv_dim=channels,
        conv_kernel=kernels,
        conv_bias=bool(speech.encoder.get("conv_bias")),
        feat_extract_norm=NORMS.get(mode, "group"),
    )
    is_stated = "conv_feature_layers" in speech.encoder
    draft.settings.record("checkpoint" if is_stated else "assumed", conv_stride=strides)
    draft.settings.record("architecture", feat_extract_activation="gelu")


def _record_transformer(speech: SpeechCheckpoint, draft: Draft) -> None:
    options = speech.encoder
    (width,) = speech.shape("encoder.layer_norm.weight", rank=1)
    held = len(speech.checkpoint.children(speech.name(LAYERS)))
    draft.settings.record("shape", hidden_size=width, num_hidden_layers=held)
    if (stated := options.get("encoder_layers", held)) != held:
        draft.refusals.add(f"encoder_layers is {stated}, but the checkpoint holds {held}")
    draft.settings.record("architecture", layer_norm_eps=layers.LAYER_NORM_EPSILON)
    layers.record_options(draft, options, {"do_stable_layer_norm": ("layer_norm_first", False)})
    layers.record_heads(draft, options, "encoder_attention_heads", "num_attention_heads", WIDTH)


def _convolutions(draft: Draft) -> Rules:
    settings = draft.settings
    bias = [move("0.bias", "bias")] if settings["conv_bias"] else []
    for n in range(len(settings["conv_dim"])):
        block: list[Rules] = [[move("0.weight", "weight")], bias]
        if settings["feat_extract_norm"] == "layer":
            block.append(module("2.1", "norm"))
        elif n == 0:
            block.append(module("2", "norm"))
        yield under(f"{CONVOLUTIONS}.{n}", f"convolution.{n}", block)


def _projection(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    channels = draft.settings["conv_dim"][-1]
    yield module("layer_norm", "feature_norm")
    if channels != draft.settings[WIDTH] or speech.has("post_extract_proj.weight"):
        yield module("post_extract_proj", "widening")
        return
    dtype = speech.checkpoint.tensors[speech.name("encoder.layer_norm.weight")].dtype
    because = "the identity: fairseq does not project between equal widths"
    yield identity("widening", channels, dtype, because=because)
