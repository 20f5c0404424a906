"""One view of a speech checkpoint, whether pretrained or wrapped for fine-tuning."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.sdk.fairseq import literals
from hubport.sources.fairseq import FairseqCheckpoint, Options

WRAPPED = "w2v_encoder.w2v_model"
CONVOLUTIONS = "feature_extractor.conv_layers"
USUAL_CONVOLUTIONS = "[(512,10,5)] + [(512,3,2)] * 4 + [(512,2,2)] * 2"
WIDEST_FRAME = 8000
"""In samples. The released models' frames are 400 wide."""

_STOCK = (
    *("wav2vec", "wav2vec2", "wav2vec_ctc", "wav2vec_seq2seq"),
    *("hubert", "hubert_ctc", "data2vec_audio"),
)
_SET_BY_FINE_TUNING = ("layer_type", "adp_num", "adp_dim", "adp_act_fn", "adp_trf_idx")
"""Where a fine-tuned model has these, they replace what `w2v_args` say."""
NOT_IN_SHAPES = {
    "num_attention_heads": "N",
    "conv_stride": "[N,…]",
    "do_stable_layer_norm": "true|false",
}
_INEXPRESSIBLE = {
    "layer_type": ("transformer", "builds other layers"),
    "pos_conv_depth": (1, "stacks position convolutions"),
    "conv_pos_batch_norm": (False, "puts a batch norm before the position convolution"),
    "crop_seq_to_multiple": (1, "cuts frames off the end"),
    "quantize_input": (False, "quantises the encoder's input"),
}
"""Each option's only value that converts, and what any other does."""


@dataclass(frozen=True)
class SpeechCheckpoint:
    checkpoint: FairseqCheckpoint
    encoder: Options
    """The pretrained model's options, which fine-tuning keeps as `w2v_args`."""

    @classmethod
    def of(
        cls,
        checkpoint: FairseqCheckpoint,
        draft: Draft,
        architectures: Collection[str],
        expressed: Collection[str] = (),
    ) -> Self:
        """Refuse at once an encoder that is none of `architectures` as transformers has them.

        `expressed` are the options that only this family's class has a counterpart for.
        """
        pretrained = _pretrained(checkpoint)
        literals.refuse_programs(draft.refusals, checkpoint, pretrained or checkpoint)
        if pretrained:
            _refuse_other_model(pretrained, draft, architectures)
            _refuse_inexpressible(encoder_options(checkpoint), draft, expressed)
        if checkpoint.children("decoder"):
            draft.refusals.add(
                f"{checkpoint.architecture} has a seq2seq decoder, which hubport cannot convert"
            )
        elif not pretrained:
            _ask_for_description(draft)
        draft.refusals.raise_if_any()
        if pretrained:
            return cls(checkpoint, encoder_options(checkpoint))
        encoder = _described(checkpoint, draft)
        doubt = f"the encoder's activation, and {', '.join(NOT_IN_SHAPES)}, which the user gave"
        draft.hint("w2v_args", encoder, doubt)
        return cls(checkpoint, encoder)

    @property
    def is_fine_tuned(self) -> bool:
        return _is_wrapped(self.checkpoint)

    @property
    def scope(self) -> str:
        return WRAPPED if self.is_fine_tuned else ""

    def name(self, inside: str) -> str:
        """The full name of something in the pretrained model."""
        return f"{self.scope}.{inside}" if self.scope else inside

    def has(self, inside: str) -> bool:
        return self.name(inside) in self.checkpoint.tensors

    def shape(self, inside: str, rank: int) -> tuple[int, ...]:
        return self.checkpoint.shape(self.name(inside), rank)

    def convolutions(self) -> list[tuple[int, int, int]]:
        """The channels, kernel size and stride of each."""
        stated = self.encoder.get("conv_feature_layers", USUAL_CONVOLUTIONS)
        layers = literals.parse("conv_feature_layers", str(stated))
        if not (isinstance(layers, list | tuple) and layers and all(map(_is_convolution, layers))):
            raise SourceError("conv_feature_layers is not a list of (channels, kernel, stride)")
        width = 1
        for _, kernel, stride in reversed(layers):
            width = (width - 1) * stride + max(kernel, stride)
        if width > WIDEST_FRAME:
            raise SourceError(f"conv_feature_layers makes frames of over {WIDEST_FRAME} samples")
        return list(layers)


def stock_architecture(checkpoint: FairseqCheckpoint) -> str:
    """Its own, or for a plug-in's speech model the one of fairseq's whose tensors it has."""
    is_wrapped = checkpoint.has(f"{WRAPPED}.{CONVOLUTIONS}.*")
    is_speech = is_wrapped or checkpoint.has(f"{CONVOLUTIONS}.*")
    if not (checkpoint.has_plugin and is_speech) or checkpoint.architecture in _STOCK:
        return checkpoint.architecture
    if checkpoint.has("*label_embs_concat"):
        return "hubert_ctc" if is_wrapped else "hubert"
    return "wav2vec_ctc" if is_wrapped else "wav2vec2"


def encoder_options(checkpoint: FairseqCheckpoint) -> Options:
    """Those of the pretrained model, with its `arch` as `_name`. Empty where they are lost."""
    if (pretrained := _pretrained(checkpoint)) is None:
        return {}
    own = checkpoint.model
    return {**pretrained.model, **{key: own[key] for key in _SET_BY_FINE_TUNING if key in own}}


def _pretrained(checkpoint: FairseqCheckpoint) -> FairseqCheckpoint | None:
    return _nested(checkpoint) if _is_wrapped(checkpoint) else checkpoint


def _is_wrapped(checkpoint: FairseqCheckpoint) -> bool:
    return stock_architecture(checkpoint).endswith(("_ctc", "_seq2seq"))


def _is_convolution(layer: Any) -> bool:
    is_triple = isinstance(layer, list | tuple) and len(layer) == 3
    return is_triple and all(type(size) is int and size > 0 for size in layer)


def _nested(checkpoint: FairseqCheckpoint) -> FairseqCheckpoint | None:
    """The config that fine-tuning copied from the pretrained checkpoint, in either layout."""
    config = checkpoint.model.get("w2v_args")
    if not isinstance(config, dict):
        return None
    layout = "cfg" if isinstance(config.get("model"), dict) else "args"
    return FairseqCheckpoint.of(checkpoint.path, {"model": {}, layout: config})


def _refuse_other_model(pretrained: FairseqCheckpoint, draft: Draft, own: Collection[str]) -> None:
    is_plugins = draft.user_dir and pretrained.architecture not in _STOCK
    if pretrained.architecture not in own and not is_plugins:
        draft.refusals.add(f"the encoder is a {pretrained.architecture}, not a {next(iter(own))}")


def _refuse_inexpressible(options: Options, draft: Draft, expressed: Collection[str]) -> None:
    for option, (usual, effect) in _INEXPRESSIBLE.items():
        if (value := options.get(option, usual)) != usual and option not in expressed:
            draft.refusals.add(
                f"{option}={value} {effect}, which this model's class cannot express"
            )


def _ask_for_description(draft: Draft) -> None:
    lacking = [f"--set {k}={v}" for k, v in NOT_IN_SHAPES.items() if k not in draft.recipe.set]
    if lacking:
        draft.refusals.add(
            "the checkpoint has no w2v_args to describe its encoder, and its w2v_path is "
            "never followed",
            hint=f"give what `hubport inspect` shows for the pretrained one: {' '.join(lacking)}",
        )


def _described(checkpoint: FairseqCheckpoint, draft: Draft) -> Options:
    """fairseq's options for an encoder of which only the tensors and the user can tell."""
    given = draft.recipe.set
    count = len(checkpoint.children(f"{WRAPPED}.{CONVOLUTIONS}"))
    if not isinstance(strides := given["conv_stride"], list) or len(strides) != count:
        raise SourceError(f"--set conv_stride needs a list of {count} strides")
    kernels = (checkpoint.shape(f"{WRAPPED}.{CONVOLUTIONS}.{n}.0.weight", 3) for n in range(count))
    inner, width = checkpoint.shape(f"{WRAPPED}.encoder.layers.0.fc1.weight", 2)
    has_batch_norm = checkpoint.has(f"{WRAPPED}.encoder.pos_conv.0.running_mean")
    kernel = "1.weight" if has_batch_norm else "0.weight_v"
    _, group, taps = checkpoint.shape(f"{WRAPPED}.encoder.pos_conv.{kernel}", 3)
    first = f"{WRAPPED}.{CONVOLUTIONS}.0"
    return {
        "conv_feature_layers": repr(
            [(shape[0], shape[2], stride) for shape, stride in zip(kernels, strides, strict=True)]
        ),
        "conv_bias": f"{first}.0.bias" in checkpoint.tensors,
        "extractor_mode": "default" if f"{first}.2.bias" in checkpoint.tensors else "layer_norm",
        "conv_pos": taps,
        "conv_pos_batch_norm": has_batch_norm,
        "conv_pos_groups": width // group,
        "encoder_embed_dim": width,
        "encoder_ffn_embed_dim": inner,
        "encoder_layers": len(checkpoint.children(f"{WRAPPED}.encoder.layers")),
        "encoder_attention_heads": given["num_attention_heads"],
        "layer_norm_first": given["do_stable_layer_norm"],
    }
