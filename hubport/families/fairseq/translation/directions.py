"""How a fairseq task frames the texts of an encoder and a decoder, and the symbols that it adds."""

from dataclasses import dataclass, replace
from pathlib import Path

from hubport.sdk import Draft, SourceError
from hubport.sdk.fairseq import FairseqCheckpoint, languages
from hubport.sdk.tokenizers import AS_IN_ROBERTA, BOS, EOS, MASK, Dictionary, Framing

from .tags import Tags, find_tags

CLOSED = Framing(before=())
ADD_TAG = "add_lang_token"
MULTILINGUAL_TASK = "translation_multi_simple_epoch"
MBART_TASK = "translation_from_pretrained_bart"
DENOISING = ("denoising", "multilingual_denoising")
_STOCK_TASKS = ("translation", "sentence_prediction", MULTILINGUAL_TASK, MBART_TASK, *DENOISING)
_PLBART_TASKS = {
    "translation_without_lang_token": "translation",
    "plbart_sentence_prediction": "sentence_prediction",
    "translation_multi_simple_epoch_extended": MULTILINGUAL_TASK,
}
"""The first two also append the tags and <mask> to the dictionary, and put no tag in a text."""
_TAG_STYLES = {"mbart": "[{}]", "multilingual": "__{}__"}
_DATA_SOURCE_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")
"""The fork that trained NLLB marks its mined and back-translated texts with these."""

Pair = tuple[str | None, str | None]


@dataclass(frozen=True)
class Direction:
    """The defaults are those of fairseq's `translation` task."""

    source_language: str | None = None
    target_language: str | None = None
    added: tuple[str, ...] = ()
    """What the task appends to each dictionary."""
    source: Framing = CLOSED
    target: Framing = CLOSED
    start: str = EOS
    """The decoder's first input."""
    forced: str | None = None
    """Its first output, where that is not left to it."""
    closing: str = EOS
    language_list: Path | None = None
    dictionary: Path | None = None
    """That of both sides, where no other will do."""


def find_direction(checkpoint: FairseqCheckpoint, draft: Draft, rows: int) -> Direction:
    """`rows` are those of the encoder's embedding."""
    task = _stock_task(checkpoint, draft)
    if task == MULTILINGUAL_TASK:
        return _multilingual(checkpoint, draft)
    is_tagged = task == "multilingual_denoising" and checkpoint.task.get("add_lang_token")
    if is_tagged:
        draft.notes.append("Texts are framed as fairseq frames them to fine-tune this model.")
    if is_tagged or task == MBART_TASK:
        tags = None if checkpoint.task.get("langs") else find_tags(checkpoint, draft, rows)
        known = tags.languages if tags else languages.required_langs(checkpoint, draft)
        return _mbart(checkpoint, draft, known)
    if (tags := find_tags(checkpoint, draft, rows)) is None:
        return _untagged(checkpoint, draft, task)
    if task != "sentence_prediction" and _ends_in_tag(checkpoint, draft, task, tags):
        return _mbart(checkpoint, draft, tags.languages)
    direction = _untagged(checkpoint, draft, task)
    source, target = (replace(f, tags=tags.symbols) for f in (direction.source, direction.target))
    return replace(direction, added=(*tags.symbols, MASK), source=source, target=target)


def _stock_task(checkpoint: FairseqCheckpoint, draft: Draft) -> str:
    """The task of fairseq's own that prepares text as the checkpoint's does, or is taken to."""
    if (stored := str(checkpoint.task.get("_name"))) in _STOCK_TASKS:
        return stored
    task = _PLBART_TASKS.get(stored, "translation")
    draft.hint("task", task, f"that the checkpoint's own task prepares text as {task} does")
    return task


def _ends_in_tag(checkpoint: FairseqCheckpoint, draft: Draft, task: str, tags: Tags) -> bool:
    """Whether texts are framed as mBART's, where the stored task knows nothing of its tags."""
    if (ends := draft.settings.switch(ADD_TAG)) is None:
        # fairseq's translation runs a dictionary that lists the tags, and adds none to a text.
        pair = {checkpoint.task.get(key) for key in ("source_lang", "target_lang")} - {None}
        is_plain = tags.are_listed or checkpoint.task.get("_name") in _PLBART_TASKS
        ends = task in DENOISING or (not is_plain and pair <= {*tags.languages})
    how = "ends in its language's tag, as in mBART" if ends else "gets no language tag"
    other = f"--set {ADD_TAG}={str(not ends).lower()}"
    draft.hint(ADD_TAG, ends, f"that a text {how}: the stored task does not say ({other})")
    return ends


def _untagged(checkpoint: FairseqCheckpoint, draft: Draft, task: str) -> Direction:
    if task in DENOISING:
        return _as_bart(Direction(added=(MASK,)))
    if task == "sentence_prediction":
        return _classifier(checkpoint, draft)
    direction = Direction(*_languages(checkpoint, draft))
    languages.refuse_reversal(checkpoint, direction.source_language, direction.target_language)
    return _as_bart(direction) if _prepends_bos(checkpoint, draft) else direction


def _prepends_bos(checkpoint: FairseqCheckpoint, draft: Draft) -> bool:
    """Nothing records whether a BART is meant for its hub interface, as bart.large.cnn is."""
    flag = draft.settings.switch("prepend_bos")
    prepends = checkpoint.architecture.startswith("bart") if flag is None else flag
    if prepends:
        draft.hint(
            "prepend_bos",
            True,
            "that source and output start with <s>, as in BART's hub interface: fairseq-train and "
            "fairseq-generate add none, and neither does --set prepend_bos=false",
        )
    elif flag is not None:
        draft.hint("prepend_bos", False, "that the model is not meant for BART's hub interface")
    return prepends


def _as_bart(direction: Direction) -> Direction:
    """BART's own `encode` and `generate` start with <s>, whichever task trained it."""
    return replace(direction, source=AS_IN_ROBERTA, target=AS_IN_ROBERTA, forced=BOS)


def _classifier(checkpoint: FairseqCheckpoint, draft: Draft) -> Direction:
    if checkpoint.task.get("init_token") != 0:
        doubt = "that a text starts with <s>: training's init_token was not that"
        draft.hint("init_token", Dictionary.bos, doubt)
    separator = checkpoint.task.get("separator_token")
    if separator not in (None, 2):
        doubt = "that </s></s> joins a pair: training's separator_token was not </s>"
        draft.hint("separator_token", Dictionary.eos, doubt)
    framing = Framing(between=(EOS,)) if separator is None else AS_IN_ROBERTA
    return Direction(added=(MASK,), source=framing, target=framing, forced=BOS)


def _mbart(checkpoint: FairseqCheckpoint, draft: Draft, known: list[str]) -> Direction:
    """A text ends in its language's tag, and the decoder starts and ends with the target's."""
    source, target = _tagged_languages(checkpoint, draft, known, (known[0], known[0]))
    tags = tuple(f"[{language}]" for language in known)
    before = (BOS,) if checkpoint.task.get("prepend_bos") else ()
    return Direction(
        source,
        target,
        added=(*tags, MASK),
        source=Framing(before, (EOS, f"[{source}]"), tags),
        target=Framing(before, (EOS, f"[{target}]"), tags),
        start=f"[{target}]",
        closing=f"[{target}]",
    )


def _multilingual(checkpoint: FairseqCheckpoint, draft: Draft) -> Direction:
    """M2M-100, mBART-50 and NLLB: a tag goes before a text, or in place of its </s>."""
    options = checkpoint.task
    pairs = [pair.split("-") for pair in languages.names_in(options.get("lang_pairs"))]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise SourceError(
            f"lang_pairs is not a list such as de-en: {options.get('lang_pairs')!r:.80}"
        )
    style = _TAG_STYLES.get(str(options.get("lang_tok_style", "multilingual")))
    if style is None:
        raise SourceError(f"fairseq has no lang_tok_style {options['lang_tok_style']!r}")
    found = languages.find_languages(checkpoint, draft, {name for p in pairs for name in p}, style)
    source, target = _tagged_languages(checkpoint, draft, found.names, (pairs[0][0], pairs[0][1]))

    kinds = languages.names_in(options.get("langtoks_specs")) or ["main"]
    tags = tuple(_tag(style, language, kind) for kind in kinds for language in found.names)
    has_mask = style == _TAG_STYLES["mbart"] or "mono_dae" in (options.get("extra_data") or ())
    on_source, on_target = _tag_places(checkpoint)
    source_language = source if on_source and on_source.startswith("src") else target
    source_tag = (_tag(style, source_language, on_source),) if on_source else ()
    target_tag = (_tag(style, target, on_target),) if on_target else ()

    added = (*tags, MASK) if has_mask else tags
    if options.get("add_data_source_prefix_tags"):
        added, tags = added + _DATA_SOURCE_TAGS, tags + _DATA_SOURCE_TAGS
    common = Direction(
        source, target, added, language_list=found.language_list, dictionary=found.dictionary
    )
    if options.get("lang_tok_replacing_bos_eos"):
        reads, writes = Framing((), source_tag or (EOS,), tags), Framing((), (EOS,), tags)
        return replace(common, source=reads, target=writes, start=next(iter(target_tag), EOS))
    reads, writes = Framing(source_tag, (EOS,), tags), Framing(target_tag, (EOS,), tags)
    return replace(common, source=reads, target=writes, forced=next(iter(target_tag), None))


def _tag(style: str, language: str, kind: str) -> str:
    suffix = next((f"_{each}" for each in ("dae", "mined") if kind.endswith(each)), "")
    return style.format(language + suffix)


def _tag_places(checkpoint: FairseqCheckpoint) -> Pair:
    """Whose tag the encoder gets, `src` or `tgt`, and whether the decoder gets one."""
    options = checkpoint.task
    match options.get("langtoks"):
        case {"main": [str() | None as on_source, str() | None as on_target]}:
            return on_source, on_target
    on_source = options.get("encoder_langtok")
    return on_source and str(on_source), "tgt" if options.get("decoder_langtok") else None


def _tagged_languages(
    checkpoint: FairseqCheckpoint, draft: Draft, known: list[str], default: tuple[str, str]
) -> tuple[str, str]:
    source, target = map(str, _languages(checkpoint, draft, default))
    draft.notes.append(
        f"The tokenizer and generate are set up for {source} to {target}. For another pair, put "
        "their tags where these stand, or convert with --set source_lang and --set target_lang."
    )
    if unknown := sorted({source, target} - set(known)):
        raise SourceError(
            f"the model has no language {' or '.join(unknown)}",
            hint=f"--set source_lang and target_lang take {', '.join(known)}",
        )
    return source, target


def _languages(checkpoint: FairseqCheckpoint, draft: Draft, default: Pair = (None, None)) -> Pair:
    return (
        languages.chosen_language(checkpoint, draft, "source_lang", default[0]),
        languages.chosen_language(checkpoint, draft, "target_lang", default[1]),
    )
