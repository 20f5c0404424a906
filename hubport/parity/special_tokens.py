"""Special tokens: their ids, that text may spell them, and that decoding can drop them."""

from collections.abc import Iterator
from typing import Any

from hubport.parity.findings import Findings, first_fault
from hubport.parity.target import Aliases
from hubport.parity.token_ids import bare_ids
from hubport.reference.workers.vocabulary import AddedToken, Vocabulary, is_markup


def compare_special_tokens(
    tokenizer: Any, original: Vocabulary, aliases: Aliases | None
) -> Findings:
    if not (original.special or original.added):
        return Findings()
    findings = Findings()

    def faults() -> Iterator[str]:
        yield from _wrong_roles(tokenizer, original)
        for token in original.added:
            yield from _wrong_in_text(tokenizer, token, aliases, findings)
        if original.decoded_by is None:
            yield from _misnamed_around_text(tokenizer)
        yield from _wrongly_skipped(tokenizer, original.added)
        if original.entries is not None:
            yield from _words_taken_whole(tokenizer, original)

    count = len({*original.special.values(), *(token.id for token in original.added)})
    findings += first_fault("special tokens", faults(), f"{count} as in the original")
    return findings


def _wrong_roles(tokenizer: Any, original: Vocabulary) -> Iterator[str]:
    for role, theirs in original.special.items():
        token = tokenizer.special_tokens_map.get(role)
        if token is None:
            yield f"there is no {role}, and the original's has the id {theirs}"
        elif (ours := tokenizer.convert_tokens_to_ids(token)) != theirs:
            yield f"{role} is {token!r} with the id {ours}, and the original's has the id {theirs}"


def _wrong_in_text(
    tokenizer: Any, token: AddedToken, aliases: Aliases | None, findings: Findings
) -> Iterator[str]:
    name = tokenizer.convert_ids_to_tokens(token.id)
    loaded = tokenizer.added_tokens_decoder.get(token.id)
    if token.id not in bare_ids(tokenizer, f"a {name} b", None):
        yield f"{name!r} is not recognised in text"
    elif (example := token.in_text) is None:
        if loaded and loaded.single_word and token.flags == {"single_word": False}:
            findings.unproved.append(f"that {name!r} is recognised inside a word, as it was")
    elif (ids := bare_ids(tokenizer, example.text, aliases)) != example.ids:
        difference = f"{example.text!r} gives {ids} for the original's {example.ids}"
        flags = token.flags or {}
        has_flags = flags and all(getattr(loaded, flag, None) == flags[flag] for flag in flags)
        if not (has_flags and is_rebuilt(tokenizer)):
            yield difference
        elif not findings.warnings:
            findings.warnings.append(
                f"{type(tokenizer).__name__} cuts the text beside a special token otherwise than "
                f"it did in transformers 4: {difference}. To get the original's ids for such text, "
                "load the tokenizer with PreTrainedTokenizerFast."
            )


def _misnamed_around_text(tokenizer: Any) -> Iterator[str]:
    """The post-processor keeps a name of its own beside each id."""
    if not tokenizer.is_fast:
        return
    encoded = tokenizer("a", "b", return_special_tokens_mask=True)
    rows = zip(encoded.tokens(), encoded["input_ids"], encoded["special_tokens_mask"], strict=True)
    for name, index, is_special in rows:
        if is_special and name != tokenizer.convert_ids_to_tokens(index):
            yield f"the post-processor calls the id {index} {name!r}"


def is_rebuilt(tokenizer: Any) -> bool:
    """Whether it is of a named class, which builds its own steps whatever tokenizer.json says."""
    return type(tokenizer).__name__ not in ("TokenizersBackend", "PreTrainedTokenizerFast")


def _wrongly_skipped(tokenizer: Any, added: list[AddedToken]) -> Iterator[str]:
    def is_skipped(*ids: int) -> bool:
        return not tokenizer.decode(list(ids), skip_special_tokens=True)

    # All at once, because a call is slow where the decoder has a step for each id.
    has_skipped_all = is_skipped(*(token.id for token in added if token.is_skipped))
    for token in added:
        # Also twice, since a decoder drops a piece that is only a space from the start of a text.
        found = (is_skipped(*[token.id] * times) for times in (1, 2))
        if not (token.is_skipped and has_skipped_all) and token.is_skipped not in found:
            name = tokenizer.convert_ids_to_tokens(token.id)
            yield f"skip_special_tokens {'keeps' if token.is_skipped else 'drops'} {name!r}"


def _words_taken_whole(tokenizer: Any, original: Vocabulary) -> Iterator[str]:
    """An added token is matched inside any word. That is harmless only for a tag."""
    known = {*original.special.values(), *(token.id for token in original.added)}
    for index, token in tokenizer.added_tokens_decoder.items():
        is_new = index not in known and not is_markup(token.content.strip())
        if is_new and index in bare_ids(tokenizer, f"a {token.content} b", None):
            yield f"{token.content!r} is an added token, and ordinary text in the original"
