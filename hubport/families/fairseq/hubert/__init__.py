"""HuBERT: the pretrained encoder, and fine-tuned with CTC."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, speech_encoder
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint, stock_architecture
from hubport.sdk.rules import Rules, batch_norm, move

ARCHITECTURES = ("hubert", "hubert_ctc", "hubert_seq2seq")
BATCH_NORM = "conv_pos_batch_norm"


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return stock_architecture(checkpoint) in ARCHITECTURES


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    speech = SpeechCheckpoint.of(checkpoint, draft, ["hubert"], expressed=[BATCH_NORM])
    draft.refuse_part()
    draft.settings.record("architecture", feat_proj_layer_norm=True)
    if speech.has("final_proj.weight"):
        draft.warnings.append(
            "final_proj, the projection through which pretraining predicts its units, is left out, "
            "because transformers' HuBERT has no place for it. Code that applies it to a layer's "
            "output, as voice conversion often does, must still take it from the original."
        )
    return MODEL.plan(speech, draft)


def _positions(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    if not speech.encoder.get(BATCH_NORM):
        return speech_encoder.normed_positions(speech, draft)
    speech_encoder.record_position_kernel(speech, draft, "1.weight")
    draft.settings.record("shape", conv_pos_batch_norm=True)
    convolution = [move(f"1.{name}", name) for name in ("weight", "bias")]
    return [batch_norm("0", "norm", wav2vec2.WIDTH), convolution]


MODEL = SpeechModel(
    "HuBERT",
    wav2vec2.HUBERT,
    ("label_embs_concat", "final_proj.", "target_glu."),
    positions=_positions,
    reference=f"{__name__}.reference",
)
FAMILY = MODEL.family("hubert", _matches, _plan)
