"""WavLM: HuBERT's encoder, with gated relative positions in its attention."""

from dataclasses import replace

from hubport.sdk import WAVLM, Conversion, Draft
from hubport.sdk.architectures import Config, wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, layers, speech_encoder
from hubport.sdk.fairseq.speech import SpeechModel
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint
from hubport.sdk.rules import Rules, linear, module, move

BUCKETS = "encoder.layers.0.self_attn.relative_attention_bias.weight"
"""Only the first layer holds the table, and every layer gates what it looks up."""
HEADS, GATE_UNITS = "num_attention_heads", 8
GATE: Rules = [module("self_attn.grep_linear", "gate"), move("self_attn.grep_a", "gate_scale")]


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return checkpoint.has(f"*{BUCKETS}") and checkpoint.has("*feature_extractor.conv_layers.*")


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    if not checkpoint.has("*.grep_a"):
        draft.refusals.add("without gru_rel_pos nothing gates the positions, as transformers does")
    # The releases name no architecture, and fine-tuning runs name the one that they derive from.
    speech = SpeechCheckpoint.of(checkpoint, draft, ["wavlm", "unnamed", "hubert", "wav2vec2"])
    draft.refuse_part()
    if speech.is_fine_tuned:  # this class alone would average the loss, which fairseq adds up
        draft.settings.record("architecture", ctc_loss_reduction="sum")
    return MODEL.plan(speech, draft)


def _layers(speech: SpeechCheckpoint, draft: Draft) -> Rules:
    draft.settings.record("shape", num_buckets=speech.shape(BUCKETS, rank=2)[0])
    layers.record_options(draft, speech.encoder, {"max_bucket_distance": ("max_distance", 1280)})
    yield speech_encoder.transformer_layers(speech, draft)
    yield speech_encoder.in_each_layer(draft, GATE)
    yield move(BUCKETS, "buckets")
    draft.refusals.raise_if_any()  # the gate's shape depends on the number of heads


def _body(config: Config) -> Rules:
    head_size = config[wav2vec2.WIDTH] // config[HEADS]
    gate: Rules = [
        linear("gate", "attention.gru_rel_pos_linear", head_size, GATE_UNITS),
        move("gate_scale", "attention.gru_rel_pos_const", shape=(1, HEADS, 1, 1)),
    ]
    yield wav2vec2.body(config, wav2vec2.normed_positions(config), [wav2vec2.LAYER, gate])
    table = "encoder.layers.0.attention.rel_attn_embed.weight"
    yield move("buckets", table, shape=("num_buckets", HEADS))


MODEL = SpeechModel(
    "WavLM",
    replace(wav2vec2.HUBERT, model_type="wavlm", class_prefix="WavLM", scope="wavlm", body=_body),
    ("label_embs_concat", "final_proj.", "target_glu."),
    layers=_layers,
    reference=f"{__name__}.reference",
    runtime=WAVLM,
)
FAMILY = MODEL.family("wavlm", _matches, _plan, refines=("hubert", "wav2vec2"))
