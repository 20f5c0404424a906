"""The wav2vec 2.0 conformer, with relative or rotary positions."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, quantiser
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import (
    SpeechCheckpoint,
    encoder_options,
    stock_architecture,
)
from hubport.sdk.fairseq.speech_encoder import LAYERS, in_each_layer
from hubport.sdk.rules import Rules, duplicate, move

from .architecture import CONFORMER, POSITIONS, TAPS, layer

_POSITIONS = {"rel_pos": "relative", "rope": "rotary"}
_DROPOUTS = ("attention_dropout", "activation_dropout", "conformer_conv_dropout")


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    is_wav2vec = stock_architecture(checkpoint) in ("wav2vec2", "wav2vec_ctc")
    return is_wav2vec and encoder_options(checkpoint).get("layer_type") == "conformer"


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    _refuse_other_layouts(checkpoint, draft)
    speech = SpeechCheckpoint.of(checkpoint, draft, ["wav2vec2"], expressed=["layer_type"])
    draft.refuse_part()
    return MODEL.plan(speech, draft, quantiser.head_of(speech, draft))


def _refuse_other_layouts(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    options = encoder_options(checkpoint)
    if not options.get("layer_norm_first"):
        draft.refusals.add(
            "without layer_norm_first, fairseq's conformer has its norm before the first layer, "
            "and that of transformers always has it after the last"
        )
    if options.get("attn_type") != "espnet" or str(options.get("pos_enc_type")) not in _POSITIONS:
        draft.refusals.add(
            "transformers' conformer has only attn_type=espnet with pos_enc_type=rel_pos or rope"
        )


def _layers(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    settings, first = draft.settings, f"{LAYERS}.0"
    sizes = {
        wav2vec2.INNER: speech.shape(f"{first}.ffn1.w_1.weight", rank=2)[0],
        TAPS: speech.shape(f"{first}.conv_module.depthwise_conv.weight", rank=3)[2],
        POSITIONS: _POSITIONS[speech.encoder["pos_enc_type"]],
    }
    settings.record("shape", **sizes)
    # The layers read neither activation_fn nor any dropout rate but the general one.
    settings.record("architecture", hidden_act="swish")
    settings.record("checkpoint", **dict.fromkeys(_DROPOUTS, settings["hidden_dropout"]))
    draft.refusals.raise_if_any()  # the shapes below depend on the number of heads
    yield in_each_layer(
        draft, [move(name, name) for role in layer(settings) for name in role.sources]
    )
    if settings[POSITIONS] == "rotary":
        count = settings["num_hidden_layers"]
        kept, *copies = (f"{LAYERS}.{n}.self_attn.rotary_emb.inv_freq" for n in range(count))
        yield move(kept, "frequencies")
        yield [duplicate(copy, of=kept) for copy in copies]


MODEL = SpeechModel(
    "wav2vec 2.0 conformer",
    CONFORMER,
    quantiser.MODULES,
    layers=_layers,
    reference=f"{__name__}.reference",
)
FAMILY = MODEL.family("conformer", _matches, _plan, refines=("wav2vec2",))
