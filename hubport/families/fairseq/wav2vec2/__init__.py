"""wav2vec 2.0: pretrained, with its quantiser or without, and fine-tuned with CTC."""

from hubport.sdk import Conversion, Draft, SourceError
from hubport.sdk.architectures import wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, layers, literals
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint
from hubport.sdk.rules import Rules, module, move

ARCHITECTURES = ("wav2vec2", "wav2vec_ctc", "wav2vec_seq2seq")
FIRST_VERSION = ("wav2vec", "audio_cpc")
MODEL = SpeechModel(
    "wav2vec 2.0", wav2vec2.WAV2VEC2, ("quantizer.", "project_q.", "final_proj.", "target_glu.")
)
CONTRASTIVE_LOSS = {
    "contrastive_logits_temperature": ("logit_temp", 0.1),
    "feat_quantizer_dropout": ("dropout_features", 0.0),
    "num_negatives": ("num_negatives", 100),
}


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    if checkpoint.architecture in FIRST_VERSION:
        literals.refuse_programs(draft.refusals, checkpoint)
        draft.refusals.add("this is wav2vec 1, a convolutional model that transformers lacks")
        draft.refusals.raise_if_any()
    speech = SpeechCheckpoint.of(checkpoint, draft, wav2vec2.WAV2VEC2.model_type)
    if speech.is_fine_tuned or draft.recipe.task:
        return MODEL.plan(speech, draft)
    if obstacle := _why_not_pretraining(speech):
        draft.notes.append(f"Only the encoder is converted: the pretraining head {obstacle}.")
        return MODEL.plan(speech, draft)
    return MODEL.plan(speech, draft, _pretraining_head)


def _why_not_pretraining(speech: SpeechCheckpoint) -> str | None:
    if not speech.has("quantizer.vars"):
        return "has no quantiser"
    if speech.encoder.get("quantizer_depth", 1) != 1:
        return "has a quantizer_depth that transformers lacks"
    if speech.encoder.get("target_glu"):
        return "has a target_glu, which transformers lacks"
    return None


def _pretraining_head(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    groups = layers.count_option(speech.encoder, "latent_groups", 2)
    _, codes, group_width = speech.shape("quantizer.vars", rank=3)
    if codes % groups:
        raise SourceError(f"latent_groups is {groups}, which does not divide {codes} codes")
    draft.settings.record(
        "shape",
        num_codevector_groups=groups,
        num_codevectors_per_group=codes // groups,
        codevector_dim=groups * group_width,
        proj_codevector_dim=speech.shape("final_proj.weight", rank=2)[0],
    )
    layers.record_options(draft, speech.encoder, CONTRASTIVE_LOSS)
    return [
        move("quantizer.vars", "codes"),
        module("quantizer.weight_proj", "code_logits"),
        module("project_q", "code_projection"),
        module("final_proj", "state_projection"),
    ]


FAMILY = MODEL.family(ARCHITECTURES + FIRST_VERSION, _plan)
