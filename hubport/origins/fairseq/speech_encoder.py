"""The encoder that wav2vec 2.0 and HuBERT share: convolutions, then transformer layers."""

from hubport.mapping.rules import Rules, drop, identity, linear, move, norm, repeat, under
from hubport.origins.conversion import Draft
from hubport.origins.fairseq import layers
from hubport.origins.fairseq.speech_checkpoint import CONVOLUTIONS, SpeechCheckpoint

WIDTH, INNER = "hidden_size", "intermediate_size"
NORMS = {"default": "group", "layer_norm": "layer"}

LAYER = [
    *(linear(f"self_attn.{x}_proj", f"attention.{x}_proj", WIDTH, WIDTH) for x in "qkv"),
    linear("self_attn.out_proj", "attention.out_proj", WIDTH, WIDTH),
    norm("self_attn_layer_norm", "layer_norm", WIDTH),
    linear("fc1", "feed_forward.intermediate_dense", WIDTH, INNER),
    linear("fc2", "feed_forward.output_dense", INNER, WIDTH),
    norm("final_layer_norm", "final_layer_norm", WIDTH),
]
POSITIONS = [
    move("weight_g", "weight_g", shape=(1, 1, "num_conv_pos_embeddings")),
    move("weight_v", "weight_v"),
    move("bias", "bias", shape=(WIDTH,)),
]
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


def plan_encoder(speech: SpeechCheckpoint, draft: Draft, scope: str) -> Rules:
    """Record the encoder's settings, and return the rules that put its tensors under `scope`."""
    _record_convolutions(speech, draft)
    _record_transformer(speech, draft)
    training = FINE_TUNING if speech.is_fine_tuned else PRETRAINING
    layers.record_options(draft, speech.checkpoint.model, training)
    count = draft.settings["num_hidden_layers"]
    rules = [
        _convolutions(draft),
        _projection(speech, draft),
        _mask_embedding(draft),
        under("encoder.pos_conv.0", "encoder.pos_conv_embed.conv", POSITIONS),
        norm("encoder.layer_norm", "encoder.layer_norm", WIDTH),
        repeat(count, "encoder.layers.{n}", "encoder.layers.{n}", LAYER),
    ]
    return under(speech.scope, scope, rules)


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
    inner, width = speech.shape("encoder.layers.0.fc1.weight", rank=2)
    _, group, taps = speech.shape("encoder.pos_conv.0.weight_v", rank=3)
    held = len(speech.checkpoint.children(speech.name("encoder.layers")))
    draft.settings.record(
        "shape",
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=held,
        num_conv_pos_embeddings=taps,
        num_conv_pos_embedding_groups=max(1, width // group),
    )
    if (stated := options.get("encoder_layers", held)) != held:
        draft.refusals.add(f"encoder_layers is {stated}, but the checkpoint holds {held}")
    draft.settings.record("architecture", layer_norm_eps=layers.LAYER_NORM_EPSILON)
    layers.record_options(draft, options, {"do_stable_layer_norm": ("layer_norm_first", False)})
    layers.record_heads(draft, options, "encoder_attention_heads", "num_attention_heads", WIDTH)
    layers.record_activation(draft, options, "hidden_act", default="gelu")


def _convolutions(draft: Draft) -> Rules:
    settings = draft.settings
    sizes = zip([1, *settings["conv_dim"]], settings["conv_dim"], strict=False)
    for n, (inputs, outputs) in enumerate(sizes):
        shape = (outputs, inputs, settings["conv_kernel"][n])
        block = [move("0.weight", "conv.weight", shape=shape)]
        if settings["conv_bias"]:
            block.append(move("0.bias", "conv.bias", shape=(outputs,)))
        yield under(f"{CONVOLUTIONS}.{n}", f"{CONVOLUTIONS}.{n}", block)
        target = f"{CONVOLUTIONS}.{n}.layer_norm"
        if settings["feat_extract_norm"] == "layer":
            yield norm(f"{CONVOLUTIONS}.{n}.2.1", target, outputs)
        elif n == 0:
            yield norm(f"{CONVOLUTIONS}.{n}.2", target, outputs)


def _projection(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    channels, target = draft.settings["conv_dim"][-1], "feature_projection.projection"
    yield norm("layer_norm", "feature_projection.layer_norm", channels)
    if channels != draft.settings[WIDTH]:
        yield linear("post_extract_proj", target, channels, WIDTH)
        return
    dtype = speech.checkpoint.tensors[speech.name("encoder.layers.0.fc1.weight")].dtype
    because = "the identity: fairseq does not project between equal widths"
    yield identity(target, channels, dtype, because=because)


def _mask_embedding(draft: Draft) -> Rules:
    if draft.settings["mask_time_prob"] or draft.settings["mask_feature_prob"]:
        return [move("mask_emb", "masked_spec_embed", shape=(WIDTH,))]
    return [drop("mask_emb", because="the model masks nothing")]
