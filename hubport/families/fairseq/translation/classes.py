"""Which transformers class expresses a fairseq encoder and decoder exactly."""

from hubport.sdk import Draft, SourceError
from hubport.sdk.architectures import bart
from hubport.sdk.fairseq.stack import Stack, shares_all, ties_output


def choose_layout(encoder: Stack, decoder: Stack, draft: Draft) -> bart.Seq2SeqClass:
    if encoder.is_pre_norm != decoder.is_pre_norm:
        raise SourceError(
            "only one of encoder_normalize_before and decoder_normalize_before is set, "
            "and every transformers class treats both sides alike"
        )
    if decoder.is_pre_norm and not decoder.has("layer_norm"):
        draft.refusals.add("no_decoder_final_norm is set, and every pre-norm class has that norm")
    if encoder.has("layernorm_embedding"):
        return bart.MBART if encoder.is_pre_norm else bart.BART
    is_sinusoidal = encoder.positions == decoder.positions == "sinusoidal"
    # M2M100 has no bias to bar the ids with which the smaller of two vocabularies is padded.
    # They would take part in every softmax, and so change the loss and the scores of beams.
    if encoder.is_pre_norm and is_sinusoidal and encoder.rows == decoder.rows:
        return bart.M2M100
    if encoder.is_pre_norm:
        # transformers 4 silently gives both sides of a Blenderbot one embedding.
        return bart.BLENDERBOT if shares_all(decoder.checkpoint) else bart.BIGBIRD_PEGASUS
    # Only these two are post-norm without a norm on the embeddings, and each needs a remedy to be
    # fine-tuned. Marian's is needed for any save, so FSMT is the first choice. But it has only
    # sinusoids, and transformers 4 always ties its output.
    if not (is_sinusoidal and ties_output(decoder.checkpoint)):
        return bart.MARIAN
    draft.warnings.append(
        "Generate with transformers 5, and leave use_cache on. FSMT in transformers 4.57 gives "
        "every generated token the first position, and without a cache FSMT lets tokens see later "
        "ones. Either makes wrong text without an error."
    )
    return bart.FSMT
