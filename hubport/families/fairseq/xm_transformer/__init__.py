"""`xm_transformer`: wav2vec 2.0, convolutions that shorten its output, and mBART's decoder."""

from dataclasses import replace

from hubport.sdk import FAIRSEQ, Conversion, Draft, Family
from hubport.sdk.architectures import BARE, bart, wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, layers, quantiser, speech_encoder, stack
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.speech import write_feature_extractor
from hubport.sdk.fairseq.speech_checkpoint import NOT_IN_SHAPES, WRAPPED, SpeechCheckpoint
from hubport.sdk.fairseq.speech_to_text import SPECIAL_IDS, SpeechToText
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.fairseq.vocabulary import Vocabulary
from hubport.sdk.rules import Rules, drop, duplicate, module, move, sized, under

from .adaptor import adaptor_roles, plan_adaptor

OUTPUT = "decoder.output_projection.weight"
DROPOUTS = {key: f"decoder_{key}" for key in ("dropout", "attention_dropout", "activation_dropout")}


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    is_named = checkpoint.architecture.startswith("xm_transformer")
    return is_named and checkpoint.has(f"encoder.{WRAPPED}.*")


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    usual = {"use_audio_input": True, "standardize_audio": True}
    model = SpeechToText.of(checkpoint, draft, usual, "each recording is normalised")
    encoder, decoder = draft.nested(NOT_IN_SHAPES), draft.nested()
    hearing = _encoder(checkpoint, encoder, model.decoder.width)
    rate = layers.count_option(model.data, "use_sample_rate", 16000)
    masks_padding = write_feature_extractor(encoder, rate, _normalises(model))
    vocabulary = model.plan_text()
    layout = bart.MBART if model.decoder.is_pre_norm else bart.BART
    writing = _decoder(model.decoder, decoder, layout, vocabulary)
    draft.settings.record(
        "architecture",
        model_type="speech-encoder-decoder",
        architectures=["SpeechEncoderDecoderModel"],
    )
    draft.settings.record("checkpoint", encoder={**encoder.settings}, decoder={**decoder.settings})
    draft.refusals.raise_if_any()

    heard = [wav2vec2.WAV2VEC2.roles(encoder.settings, BARE), adaptor_roles(encoder.settings)]
    roles = sized(under("encoder", "encoder", heard), encoder.settings)
    roles += sized(under("decoder", "decoder", _decoder_roles(decoder, layout)), decoder.settings)
    return model.finish(
        "wav2vec 2.0 with a text decoder",
        vocabulary,
        [hearing, writing],
        roles,
        (FAIRSEQ, f"{__name__}.reference"),
        masks_padding=masks_padding,
    )


def _encoder(checkpoint: FairseqCheckpoint, draft: Draft, outputs: int) -> Rules:
    """It is wrapped as for CTC, one scope further down."""
    scope = "encoder."
    tensors = {
        n.removeprefix(scope): t for n, t in checkpoint.tensors.items() if n.startswith(scope)
    }
    options = {**checkpoint.model, "_name": "wav2vec_ctc"}
    wrapped = replace(checkpoint, tensors=tensors, sections={"model": options})
    speech = SpeechCheckpoint.of(wrapped, draft, ["wav2vec2"])
    draft.settings.record("architecture", model_type="wav2vec2")
    positions, stacked = speech_encoder.normed_positions, speech_encoder.transformer_layers
    rules: Rules = [
        speech_encoder.plan_encoder(speech, draft, positions, stacked),
        [drop(f"{WRAPPED}.{name}*", because="pretraining head") for name in quantiser.MODULES],
        plan_adaptor(wrapped, draft, outputs),
    ]
    return under("encoder", "encoder", rules)


def _normalises(model: SpeechToText) -> bool:
    """fairseq's dataset normalises even where standardize_audio is off, by a slip in its code."""
    if stated := model.table("hub").get("input_type"):
        return bool(stated == "standardized_waveform")
    doubt = "that each recording is normalised, as fairseq does whatever standardize_audio says"
    model.draft.hint("do_normalize", True, doubt, is_needed=not model.data.get("standardize_audio"))
    return True


def _decoder(side: Stack, draft: Draft, layout: bart.Seq2SeqClass, vocabulary: Vocabulary) -> Rules:
    checkpoint, settings = side.checkpoint, draft.settings
    options, is_tied = checkpoint.model, stack.ties_output(checkpoint)
    if not side.has("layernorm_embedding"):
        draft.refusals.add("the decoder has no layernorm_embedding, as those of mBART and BART do")
        draft.refusals.raise_if_any()
    settings.record(
        "shape",
        d_model=side.width,
        decoder_ffn_dim=side.inner_width,
        decoder_layers=side.depth,
        max_position_embeddings=side.max_length,
        vocab_size=vocabulary.size,
        scale_embedding=not options.get("no_scale_embedding"),
        tie_word_embeddings=is_tied,
    )
    roles = {"is_decoder": True, "is_encoder_decoder": False, "add_cross_attention": True}
    settings.record("architecture", model_type=layout.model_type, **roles, **SPECIAL_IDS)
    layers.check_layer_count(checkpoint, draft, "decoder", side.depth)
    layers.record_heads(
        draft, options, "decoder_attention_heads", "decoder_attention_heads", bart.WIDTH
    )
    layers.record_activation(draft, options, "activation_function", default="gelu")
    rates = {key: (option, 0.1 if key == "dropout" else 0.0) for key, option in DROPOUTS.items()}
    layers.record_options(
        draft, options, {**rates, "decoder_layerdrop": ("decoder_layerdrop", 0.0)}
    )

    norms = ["layernorm_embedding", *(["layer_norm"] if layout.is_pre_norm else [])]
    untied = move(OUTPUT, "decoder.untied.weight", vocabulary.grow_embedding)
    return [
        move(side.embedding, side.embedding, vocabulary.grow_embedding),
        side.position_table("decoder.embed_positions.weight", length=side.max_length, first_row=2),
        [module(f"decoder.{name}", f"decoder.{name}") for name in norms],
        side.layer_rules("decoder."),
        duplicate(OUTPUT, of=side.embedding) if is_tied else untied,
    ]


def _decoder_roles(draft: Draft, layout: bart.Seq2SeqClass) -> Rules:
    shape = ("vocab_size", bart.WIDTH)
    words = move("embed_tokens.weight", "embed_tokens.weight", shape=shape)
    yield under("", "model.decoder", [words, layout.stack(draft.settings, "decoder")])
    if not draft.settings["tie_word_embeddings"]:
        yield move("untied.weight", "lm_head.weight", shape=shape)


FAMILY = Family(
    name="xm_transformer",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    switches=MOSES_SWITCHES,
    takes="wav2vec 2.0 with an mBART decoder",
    becomes="SpeechEncoderDecoder",
    reference=f"{FAIRSEQ.description} and its generator",
    page="speech-to-text.md",
)
