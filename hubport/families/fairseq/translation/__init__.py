"""Encoder and decoder: translation models, BART, mBART and M2M-100."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hubport.sdk import (
    FAIRSEQ,
    Conversion,
    Draft,
    Family,
    Reference,
    SourceError,
    Target,
    UsageError,
    probes,
)
from hubport.sdk.architectures import CLASSIFIER, SEQ2SEQ, bart
from hubport.sdk.fairseq import FairseqCheckpoint, heads, layers, stack
from hubport.sdk.fairseq.generation import BEAM_SEARCH, write_generation_config
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.rules import Rules, module, under
from hubport.sdk.tokenizers import BOS, MASK, Dictionary

from .bitext import Bitext, plan_bitext
from .classes import choose_layout
from .directions import ADD_TAG, DENOISING, Direction, find_direction
from .embeddings import PAD_TARGET, Embeddings

if TYPE_CHECKING:
    from .reference import Seq2SeqRequest

TASKS = ("translation", "summarization", "text-generation", heads.TASK)
LANDMARKS = (
    "encoder.layers.0.self_attn.q_proj.weight",
    "decoder.layers.0.self_attn.q_proj.weight",
)
ARCHITECTURES = (
    *("bart_base", "bart_large", "mbart_base", "mbart_base_wmt20", "mbart_large"),
    *("transformer", "transformer_tiny", "transformer_iwslt_de_en", "transformer_wmt_en_de"),
    *("transformer_vaswani_wmt_en_de_big", "transformer_vaswani_wmt_en_fr_big"),
    *("transformer_wmt_en_de_big", "transformer_wmt_en_de_big_t2t"),
    *("transformer_align", "transformer_wmt_en_de_big_align"),
)
RELEASED_ARCHITECTURES = {"denoising_large": "mbart_large"}
"""mBART-50 records a name that no public fairseq defines."""
SWITCHES = MOSES_SWITCHES | {
    "as_transformer": "the architecture's name only stands for a size of fairseq's transformer",
    "prepend_bos": "a source text starts with <s>",
    ADD_TAG: "a text ends in its language's tag, where the stored task does not say",
    PAD_TARGET: "grow the target vocabulary to the source's size, as transformers 4 needs",
}


@dataclass(frozen=True)
class Model:
    decoder: Stack
    layout: bart.Seq2SeqClass
    direction: Direction
    text: Bitext


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    names = (*LANDMARKS, "encoder.embed_tokens.weight")
    return checkpoint.architecture in ARCHITECTURES or all(n in checkpoint.tensors for n in names)


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    if not draft.settings.switch("as_transformer"):
        checkpoint = layers.with_stock_architecture(checkpoint, draft, RELEASED_ARCHITECTURES)
    stack.check_options(checkpoint, draft)
    _note_unknown_architecture(checkpoint, draft)
    encoder, decoder = Stack(checkpoint, "encoder"), Stack(checkpoint, "decoder")
    _record_stacks(checkpoint, draft, encoder, decoder)
    direction = find_direction(checkpoint, draft, encoder.rows)
    if ADD_TAG in draft.recipe.set and ADD_TAG not in draft.hints:
        raise UsageError(f"--set {ADD_TAG} applies to mBART's tags under a task that adds none")
    text = plan_bitext(checkpoint, draft, direction, encoder, decoder)
    layout = choose_layout(encoder, decoder, draft)
    model = Model(decoder, layout, direction, text)
    task = _task(checkpoint, draft, direction)
    generates = task != heads.TASK
    suffix = SEQ2SEQ if generates else CLASSIFIER

    embeddings = Embeddings(checkpoint, layout, text, bool(draft.settings.switch(PAD_TARGET)))
    rules: list[Rules] = [
        embeddings.plan(draft, with_output=generates),
        _stack(model, encoder, draft),
        _stack(model, decoder, draft),
    ]
    _record_class(model, draft, suffix)
    head = None if generates else heads.choose_head(checkpoint, draft.recipe.part)
    if head is None:
        _write_generation_config(model, draft, embeddings.unbarred)
    else:
        rules.append(_classifier(checkpoint, model, draft, head))
    labels = len(draft.settings.get("id2label", ()))
    return draft.finish(
        origin=f"fairseq {_model_name(checkpoint)}",
        task=task,
        tensors=checkpoint.tensors,
        rules=[
            rules,
            [heads.UNUSED_HEADS],
            heads.other_heads(checkpoint, draft, task),
            stack.LEFTOVERS,
        ],
        roles=layout.architecture.roles(draft.settings, suffix, labels=labels),
        target=Target(
            f"AutoModel{suffix}",
            text.source.aliases,
            target_aliases=text.target.aliases,
            has_extra_logits=generates and embeddings.outputs > decoder.rows,
        ),
        reference=Reference(
            FAIRSEQ,
            f"{__name__}.reference.seq2seq",
            _request(checkpoint, model, draft, head),
            from_disk="mapped",
        ),
    )


def _note_unknown_architecture(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    """Many a fork's architecture, such as NLLB's, is no more than a name for some sizes."""
    if not draft.settings.switch("as_transformer"):
        layers.note_unknown_architecture(
            checkpoint,
            draft,
            ARCHITECTURES,
            read_as="a transformer",
            base="transformer",
            other_way="--set as_transformer=true if it only names a size of that",
        )
    elif checkpoint.architecture in ARCHITECTURES:
        raise UsageError(
            f"--set as_transformer does not apply: fairseq defines {checkpoint.architecture}"
        )
    else:
        draft.hint(
            "as_transformer",
            True,
            f"that the architecture {checkpoint.architecture} only names a size of fairseq's "
            "transformer, as which the original was built",
        )


def _stack(model: Model, side: Stack, draft: Draft) -> Rules:
    layout, norms = model.layout, []
    if layout.has_embedding_norm:
        norms += module("layernorm_embedding", "layernorm_embedding")
    if layout.is_pre_norm:
        norms += module("layer_norm", "layer_norm")
    rules = [under(side.name, side.name, norms), side.layer_rules(f"{side.name}.")]
    if layout.first_position_row is None:
        return rules
    table = side.position_table(
        f"{side.name}.embed_positions.weight",
        length=draft.settings["max_position_embeddings"],
        first_row=layout.first_position_row,
    )
    return [rules, table]


def _classifier(checkpoint: FairseqCheckpoint, model: Model, draft: Draft, head: str) -> Rules:
    if model.layout not in (bart.BART, bart.MBART):
        raise SourceError(
            "without layernorm_embedding, no transformers class has a classification head",
            hint="--task text-generation converts the model without it",
        )
    layers.record_options(draft, checkpoint.model, heads.DROPOUT)
    return heads.classifier(checkpoint, draft, head, bart.WIDTH)


def _record_stacks(
    checkpoint: FairseqCheckpoint, draft: Draft, encoder: Stack, decoder: Stack
) -> None:
    options, settings = checkpoint.model, draft.settings
    widths = {
        "encoder_embed_dim": encoder.width,
        "decoder_embed_dim": decoder.width,
        "decoder_output_dim": options.get("decoder_output_dim", decoder.width),
    }
    if any(width != encoder.width for width in widths.values()):
        listed = ", ".join(f"{option} is {width}" for option, width in widths.items())
        raise SourceError(f"{listed}, and every transformers class has one width")
    settings.record(
        "shape",
        d_model=encoder.width,
        max_position_embeddings=max(encoder.max_length, decoder.max_length),
    )
    for side in (encoder, decoder):
        sizes = {f"{side.name}_layers": side.depth, f"{side.name}_ffn_dim": side.inner_width}
        settings.record("shape", **sizes)
        layers.check_layer_count(checkpoint, draft, side.name, side.depth)
        key = f"{side.name}_attention_heads"
        layers.record_heads(draft, options, key, key, bart.WIDTH)
    is_unscaled = options.get("no_scale_embedding", checkpoint.architecture.startswith("bart"))
    settings.record(
        layers.origin_of(options, "no_scale_embedding"), scale_embedding=not is_unscaled
    )
    activation = "gelu" if checkpoint.is_bart else "relu"
    layers.record_activation(draft, options, "activation_function", default=activation)
    layerdrops = {key: key for key in ("encoder_layerdrop", "decoder_layerdrop")}
    stack.record_dropouts(checkpoint, draft, **layerdrops)


def _record_class(model: Model, draft: Draft, suffix: str) -> None:
    draft.settings.record(
        "architecture",
        **model.layout.architecture.class_settings(suffix),
        is_encoder_decoder=True,
        bos_token_id=Dictionary.bos,
        pad_token_id=Dictionary.pad,
        eos_token_id=Dictionary.eos,
        decoder_start_token_id=_id_of(model, model.direction.start),
    )
    if model.layout is bart.BIGBIRD_PEGASUS:
        draft.settings.record("architecture", attention_type="original_full", use_bias=True)
    if model.layout is bart.FSMT:
        langs = [model.direction.source_language or "und", model.direction.target_language or "und"]
        # With a cache, FSMT's forward pass lets each position see the later ones.
        draft.settings.record("architecture", use_cache=False, langs=langs)


def _write_generation_config(model: Model, draft: Draft, unbarred: range) -> None:
    direction = model.direction
    if direction.target.tags and model.text.target.dictionary is None:
        draft.notes.append("Without a dictionary the language tags have no ids: give generate one.")
    forced = direction.forced if direction.forced in model.text.target.symbols.ids else None
    write_generation_config(
        draft,
        positions=model.decoder.max_length,
        closing=_id_of(model, direction.closing),
        unbarred=unbarred,
        decoder_start_token_id=draft.settings["decoder_start_token_id"],
        forced_bos_token_id=forced and _id_of(model, forced),
        use_cache=True,
        **BEAM_SEARCH,
    )


def _id_of(model: Model, symbol: str) -> int:
    return model.text.target.symbols.ids.get(symbol, Dictionary.eos)


def _task(checkpoint: FairseqCheckpoint, draft: Draft, direction: Direction) -> str:
    is_denoiser = checkpoint.task.get("_name") in DENOISING
    usual = "text-generation" if is_denoiser or direction.forced == BOS else "translation"
    return heads.choose_task(checkpoint, draft, TASKS, usual, what="an encoder and decoder")


def _model_name(checkpoint: FairseqCheckpoint) -> str:
    if not checkpoint.is_bart:
        return "transformer"
    return "mBART" if checkpoint.architecture.startswith("m") else "BART"


def _request(
    checkpoint: FairseqCheckpoint, model: Model, draft: Draft, head: str | None
) -> "Seq2SeqRequest":
    """Files, and what to compare. How a text is framed, the reference asks fairseq."""
    masked = probes.masked(MASK) if MASK in model.text.source.symbols else ()
    tags = model.text.source.typed_tags
    tagged = (
        f"{one} {other} {text}"
        for one, other, text in zip(tags, tags[::-1], probes.TEXTS, strict=False)
    )
    texts = (*tagged, *probes.TEXTS, *masked)
    return {
        "checkpoint": checkpoint.path,
        "source": model.text.source.request,
        "target": model.text.target.request,
        "language_list": model.direction.language_list,
        "texts": [*([text] for text in texts), *(probes.PAIRS if head else ())],
        "has_target_tokenizer": model.text.has_target_tokenizer,
        "stores_positions": model.layout.first_position_row is not None,
        "head": head,
        "labels": heads.labels_for_reference(checkpoint, draft, head),
    }


FAMILY = Family(
    name="translation",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    switches=SWITCHES,
    takes="transformer, BART, mBART, M2M-100 and NLLB",
    becomes="FSMT, Marian, Bart, MBart, M2M100, Blenderbot or BigBirdPegasus",
    reference=f"{FAIRSEQ.description} and its generator",
    page="fairseq-generative.md",
)
