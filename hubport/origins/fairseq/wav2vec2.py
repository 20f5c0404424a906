"""wav2vec 2.0: pretrained, with its quantiser or without, and fine-tuned with CTC."""

from hubport.architectures.wav2vec2 import WAV2VEC2
from hubport.errors import SourceError
from hubport.mapping.rules import Rules, module, move
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.fairseq import layers, literals
from hubport.origins.fairseq.checkpoint import Checkpoint
from hubport.origins.fairseq.speech import SpeechFamily
from hubport.origins.fairseq.speech_checkpoint import SpeechCheckpoint

NAME = "wav2vec 2.0"

ARCHITECTURES = ("wav2vec2", "wav2vec_ctc", "wav2vec_seq2seq")
FIRST_VERSION = ("wav2vec", "audio_cpc")
FAMILY = SpeechFamily(NAME, WAV2VEC2, ("quantizer.", "project_q.", "final_proj.", "target_glu."))
CONTRASTIVE_LOSS = {
    "contrastive_logits_temperature": ("logit_temp", 0.1),
    "feat_quantizer_dropout": ("dropout_features", 0.0),
    "num_negatives": ("num_negatives", 100),
}


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.architecture in ARCHITECTURES + FIRST_VERSION


def plan(checkpoint: Checkpoint, draft: Draft) -> Conversion:
    if checkpoint.architecture in FIRST_VERSION:
        literals.refuse_programs(draft.refusals, checkpoint)
        draft.refusals.add("this is wav2vec 1, a convolutional model that transformers lacks")
        draft.refusals.raise_if_any()
    speech = SpeechCheckpoint.of(checkpoint, draft, WAV2VEC2.model_type)
    if speech.is_fine_tuned or draft.recipe.task:
        return FAMILY.plan(speech, draft)
    if obstacle := _why_not_pretraining(speech):
        draft.notes.append(f"Only the encoder is converted: the pretraining head {obstacle}.")
        return FAMILY.plan(speech, draft)
    return FAMILY.plan(speech, draft, _pretraining_head)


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
