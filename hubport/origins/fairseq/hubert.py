"""HuBERT: the pretrained encoder, and fine-tuned with CTC."""

from hubport.architectures.wav2vec2 import HUBERT
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.fairseq.checkpoint import Checkpoint
from hubport.origins.fairseq.speech import SpeechFamily
from hubport.origins.fairseq.speech_checkpoint import SpeechCheckpoint

NAME = "HuBERT"

ARCHITECTURES = ("hubert", "hubert_ctc", "hubert_seq2seq")
FAMILY = SpeechFamily(NAME, HUBERT, ("label_embs_concat", "final_proj.", "target_glu."))


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.architecture in ARCHITECTURES


def plan(checkpoint: Checkpoint, draft: Draft) -> Conversion:
    speech = SpeechCheckpoint.of(checkpoint, draft, HUBERT.model_type)
    draft.settings.record("architecture", feat_proj_layer_norm=True)
    return FAMILY.plan(speech, draft)
