"""HuBERT: the pretrained encoder, and fine-tuned with CTC."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint

ARCHITECTURES = ("hubert", "hubert_ctc", "hubert_seq2seq")
MODEL = SpeechModel("HuBERT", wav2vec2.HUBERT, ("label_embs_concat", "final_proj.", "target_glu."))


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    speech = SpeechCheckpoint.of(checkpoint, draft, wav2vec2.HUBERT.model_type)
    draft.settings.record("architecture", feat_proj_layer_norm=True)
    return MODEL.plan(speech, draft)


FAMILY = MODEL.family(ARCHITECTURES, _plan)
