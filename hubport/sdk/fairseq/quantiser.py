"""wav2vec 2.0's pretraining head, which is kept wherever transformers can express it."""

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.mapping.rules import Rules, module, move
from hubport.sdk.fairseq import layers
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint
from hubport.sdk.fairseq.speech_encoder import Part

MODULES = ("quantizer.", "project_q.", "final_proj.", "target_glu.")
CONTRASTIVE_LOSS = {
    "contrastive_logits_temperature": ("logit_temp", 0.1),
    "feat_quantizer_dropout": ("dropout_features", 0.0),
    "num_negatives": ("num_negatives", 100),
}


def head_of(speech: SpeechCheckpoint, draft: Draft) -> Part | None:
    """The head for `SpeechModel.plan`, or None if it is not wanted or cannot be kept."""
    if speech.is_fine_tuned or draft.recipe.task:
        return None
    if obstacle := _why_not_pretraining(speech):
        draft.notes.append(f"Only the encoder is converted: the pretraining head {obstacle}.")
        return None
    return _pretraining_head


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
