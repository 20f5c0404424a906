"""data2vec audio: wav2vec 2.0's encoder, with a stack of convolutions for the positions."""

from dataclasses import replace

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import Config, wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, speech_encoder
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint, encoder_options
from hubport.sdk.rules import Rules, module, repeat

NAME = "data2vec_audio"
DEPTH, TAPS = "num_conv_pos_embeddings", "conv_pos_kernel_size"
"""In its relatives, the first of these keys counts the taps."""


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return encoder_options(checkpoint).get("_name") == NAME


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    speech = SpeechCheckpoint.of(checkpoint, draft, [NAME], expressed=["pos_conv_depth"])
    draft.refuse_part()
    options = speech.encoder
    draft.refusals.add_inexpressible(
        "transformers' data2vec",
        (options.get("layer_norm_first"), "layer_norm_first"),
        (options.get("extractor_mode") != "layer_norm", "an extractor_mode other than layer_norm"),
        (options.get("pos_conv_depth", 1) == 1, "a pos_conv_depth of 1"),
    )
    draft.refusals.raise_if_any()
    return MODEL.plan(speech, draft)


def _positions(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    depth = len(speech.checkpoint.children(speech.name(speech_encoder.POSITIONS)))
    draft.settings.record("shape", **{DEPTH: depth})
    speech_encoder.record_position_kernel(speech, draft, "0.0.weight", TAPS)
    return [module(f"{n}.0", str(n)) for n in range(depth)]


def _body(config: Config) -> Rules:
    convolution = wav2vec2.position_convolution(config, TAPS)
    positions = repeat(config[DEPTH], "{n}", "layers.{n}", convolution)
    return wav2vec2.body(config, positions, wav2vec2.LAYER)


MODEL = SpeechModel(
    "data2vec audio",
    replace(
        wav2vec2.HUBERT,
        model_type="data2vec-audio",
        class_prefix="Data2VecAudio",
        scope="data2vec_audio",
        body=_body,
    ),
    ("final_proj.", "_ema."),
    positions=_positions,
    reference=f"{__name__}.reference",
)
FAMILY = MODEL.family(NAME, _matches, _plan, refines=("wav2vec2",))
