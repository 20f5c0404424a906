"""MMS: wav2vec 2.0 with an adapter after each layer, and often a set of them for each language."""

from dataclasses import replace

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import Config, wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, quantiser, speech_encoder
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint, encoder_options
from hubport.sdk.rules import Rules

from .adapters import ADAPTER, Adapters
from .languages import Languages


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    options = encoder_options(checkpoint)
    return options.get("_name") == "wav2vec2" and options.get("layer_type") == "trf_adp"


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    _refuse_other_adapters(checkpoint, draft)
    languages = Languages.of(checkpoint, draft)
    checkpoint = languages.applied_to(checkpoint) if languages else checkpoint
    speech = SpeechCheckpoint.of(checkpoint, draft, ["wav2vec2"], expressed=["layer_type"])
    adapters = Adapters.of(speech, draft, None if languages else draft.recipe.part)
    draft.request["slot"] = adapters.slot

    def layers(speech: SpeechCheckpoint, draft: Draft) -> Rules:
        yield speech_encoder.transformer_layers(speech, draft)
        yield adapters.rules()
        if languages:
            languages.plan_files(adapters, draft)

    model = replace(MODEL, layers=layers)
    if languages:
        model = replace(model, tokenizer=languages.plan_tokenizer)
    return model.plan(speech, draft)


def _refuse_other_adapters(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    options = encoder_options(checkpoint)
    if not options.get("layer_norm_first"):
        draft.refusals.add("transformers has adapters only in an encoder with layer_norm_first")
    if (activation := options.get("adp_act_fn", "relu")) != "relu":
        draft.refusals.add(f"adp_act_fn is {activation}, and transformers' adapters have only ReLU")


def _body(config: Config) -> Rules:
    return wav2vec2.body(config, wav2vec2.normed_positions(config), [wav2vec2.LAYER, ADAPTER])


MODEL = SpeechModel(
    "MMS",
    replace(wav2vec2.WAV2VEC2, body=_body),
    quantiser.MODULES,
    reference=f"{__name__}.reference",
)
FAMILY = replace(
    MODEL.family("mms", _matches, _plan, refines=("wav2vec2",)),
    takes="wav2vec 2.0 with adapters, as in MMS",
    reference="fairseq 0.12.2, with the adapters reimplemented",
)
