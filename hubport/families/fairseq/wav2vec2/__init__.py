"""wav2vec 2.0: pretrained, with its quantiser or without, and fine-tuned with CTC."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, literals, quantiser
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint, stock_architecture

ARCHITECTURES = ("wav2vec2", "wav2vec_ctc", "wav2vec_seq2seq")
FIRST_VERSION = ("wav2vec", "audio_cpc")
MODEL = SpeechModel("wav2vec 2.0", wav2vec2.WAV2VEC2, quantiser.MODULES)


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return stock_architecture(checkpoint) in ARCHITECTURES + FIRST_VERSION


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    if checkpoint.architecture in FIRST_VERSION:
        literals.refuse_programs(draft.refusals, checkpoint)
        draft.refusals.add("this is wav2vec 1, a convolutional model that transformers lacks")
        draft.refusals.raise_if_any()
    speech = SpeechCheckpoint.of(checkpoint, draft, ["wav2vec2"])
    draft.refuse_part()
    return MODEL.plan(speech, draft, quantiser.head_of(speech, draft))


FAMILY = MODEL.family("wav2vec2", _matches, _plan)
