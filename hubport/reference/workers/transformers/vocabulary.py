"""A tokenizer of transformers 4 or 5: loading it, its probes, and its vocabulary."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

from .. import disclosures, own_inputs, text_batches
from ..listing import Listing
from ..recording import Probe
from ..subword_models import Merge, SentencePieces, ends_number_with_comma
from ..vocabulary import (
    USUAL_OPTIONS,
    AddedToken,
    Example,
    Scores,
    Vocabulary,
    decodings,
    is_markup,
    spans_around,
)
from ..wire import File, Texts

UNLIMITED = 10**9
"""transformers states no `model_max_length` with a huge number."""
PLAIN_TEXTS = 12
"""The first probes are ordinary prose."""
MOST_IN_TEXT = 256
"""How many added tokens are tested inside a text. The others need only be present."""
FLAGS = ("lstrip", "rstrip", "single_word", "normalized")
_CLEAN_UP = "clean_up_tokenization_spaces"


@dataclass
class Contents:
    tokens: list[str | None]
    """By id, with None where an id has no token."""
    scores: list[float | None] | None = None
    """By id, for a unigram model."""
    merges: list[Merge] | None = None
    has_only_live_merges: bool = False


def load_tokenizer(transformers: Any, folder: File, config: Any) -> Any:
    """The fast tokenizer, unless it would only be a translation of a SentencePiece model."""
    use_fast = Path(folder, "tokenizer.json").exists() or not any(Path(folder).glob("*.model"))
    disclosures.hint("do_lower_case")  # offered only where both sides fall back on a default
    named = transformers.AutoTokenizer.from_pretrained(
        folder, config=config, use_fast=use_fast, trust_remote_code=False
    )
    # Version 4 obeys tokenizer.json. A named class of version 5 builds its steps anew.
    if transformers.__version__.startswith("4.") or not disclosures.hint("tokenizer_class"):
        return named
    return transformers.PreTrainedTokenizerFast.from_pretrained(
        folder,
        **named.special_tokens_map,
        model_input_names=named.model_input_names,
        padding_side=named.padding_side,
    )


def tokenizer_probes(tokenizer: Any, texts: Texts, longest: int) -> list[Probe]:
    """`texts`, then texts of the vocabulary's own tokens, then one of at least `longest` tokens."""

    def probe(*text: str) -> Probe:
        pieces = [piece for part in text for piece in tokenizer.tokenize(part)]
        return Probe(list(text), list(tokenizer(*text, verbose=False)["input_ids"]), pieces)

    if own_inputs.texts():
        return text_batches.own_probes(probe)
    ordinary = sorted(set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids))
    mask = tokenizer.special_tokens_map.get("mask_token")
    masked = [[f"The capital of France is {mask}."]] if mask else []
    own = text_batches.vocabulary_texts(ordinary, tokenizer.decode)
    probes = [probe(*text) for text in (*texts, *masked, *own)]
    return [*probes, text_batches.long_probe(probes[:PLAIN_TEXTS], probe, longest)]


def contents_of(tokenizer: Any) -> Contents:
    """From the loaded tokenizer and not its files, which a named class reads in its own way."""
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None:
        return _of_slow(tokenizer)
    kind = type(backend.model).__name__
    model = json.loads(backend.model.__getstate__()) if kind in ("Unigram", "BPE") else {}
    if kind == "Unigram":
        contents = Contents([t for t, _ in model["vocab"]], [score for _, score in model["vocab"]])
    else:
        contents = Contents(_by_id(backend.get_vocab(with_added_tokens=False)))
    if kind == "BPE":  # older releases join the two parts with a space
        pairs = (m.split(" ") if isinstance(m, str) else m for m in model["merges"])
        contents.merges = [(left, right) for left, right in pairs]
    for index, token in tokenizer.added_tokens_decoder.items():
        contents.tokens += [None] * (index + 1 - len(contents.tokens))
        contents.tokens[index] = token.content
    if contents.scores is not None:
        contents.scores += [None] * (len(contents.tokens) - len(contents.scores))
    return contents


def _of_slow(tokenizer: Any) -> Contents:
    contents = Contents(_by_id(tokenizer.get_vocab()))
    processor = getattr(tokenizer, "sp_model", None) or getattr(tokenizer, "spm_source", None)
    if ranks := getattr(tokenizer, "bpe_ranks", None):
        contents.merges = [pair for pair in sorted(ranks, key=ranks.get) if len(pair) == 2]
    elif hasattr(processor, "serialized_model_proto"):
        model = SentencePieces.of(processor)
        if model.scores():
            # Where a class cuts such numbers again, its fast form marks their pieces down.
            scores = {p: s for p, s in model.trained.items() if not ends_number_with_comma(p)}
            contents.scores = [scores.get(token or "") for token in contents.tokens]
        elif len(set(model.trained.values())) == len(model.trained):  # else they have no one order
            contents.merges, contents.has_only_live_merges = model.merges(), True
    return contents


def _by_id(ids: Mapping[str, int]) -> list[str | None]:
    """Tokens that share an id are joined, so that neither goes unnoticed."""
    tokens: list[str | None] = [None] * (max(ids.values(), default=-1) + 1)
    for token, index in ids.items():
        other = tokens[index]
        tokens[index] = token if other is None else "\n".join(sorted([*other.split("\n"), token]))
    return tokens


def vocabulary_of(tokenizer: Any, max_length: int | None = None) -> Vocabulary:
    """`max_length` is the model's limit, for a tokenizer that states none of its own."""
    contents, added = contents_of(tokenizer), tokenizer.added_tokens_decoder

    def encode(text: str) -> list[int]:
        return list(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def decode(ids: list[int]) -> str:
        return str(tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    scores = contents.scores and [None if n in added else s for n, s in enumerate(contents.scores)]
    not_text = {*added, *tokenizer.all_special_ids}
    words = [n for n, t in enumerate(contents.tokens) if t and not (n in not_text or is_markup(t))]
    stated = int(min(tokenizer.model_max_length, UNLIMITED))
    path = Path(tokenizer.name_or_path, "tokenizer_config.json")
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    roles = {k: v for k, v in tokenizer.special_tokens_map.items() if isinstance(v, str)}
    return Vocabulary(
        special={role: tokenizer.convert_tokens_to_ids(token) for role, token in roles.items()},
        max_length=stated if stated < UNLIMITED else max_length or UNLIMITED,
        entries=Listing.of(contents.tokens),
        scores=Scores.of(scores, bars_others=False) if scores else None,
        merges=None if contents.merges is None else Listing.of(contents.merges),
        has_only_live_merges=contents.has_only_live_merges,
        added=_added_tokens(tokenizer, encode),
        encodings=[Example(word, encode(word)) for word in _longest_words(tokenizer)],
        decodings=decodings(words, encode, decode),
        decoded_by="fast" if tokenizer.is_fast else "slow",
        stated_class=config.get("tokenizer_class"),
        options=_options(tokenizer, config),
        # Token types are for the batches to show: many a tokenizer returns them in vain.
        inputs={name: True for name in ("input_ids", "attention_mask") if name in tokenizer("a")},
    )


def _added_tokens(tokenizer: Any, encode: Any) -> list[AddedToken]:
    added: list[AddedToken] = []
    for index, token in tokenizer.added_tokens_decoder.items():
        if index not in encode(f"a {token.content} b"):
            continue
        is_skipped = not tokenizer.decode([index], skip_special_tokens=True)
        added.append(AddedToken(index, is_skipped, flags={"single_word": token.single_word}))
        # A slow tokenizer treats the spaces beside a token otherwise than its own fast form.
        if tokenizer.is_fast and len(added) <= MOST_IN_TEXT:
            text = token.content.join(spans_around(token.content))
            added[-1].in_text = Example(text, encode(text))
            added[-1].flags = {flag: getattr(token, flag) for flag in FLAGS}
    return added


def _longest_words(tokenizer: Any) -> list[str]:
    """The longest word that WordPiece still cuts, and the shortest that it gives up on."""
    model = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
    longest = getattr(model, "max_input_chars_per_word", 0)
    return ["a" * longest, "a" * (longest + 1)] if 0 < longest <= 1000 else []


def _options(tokenizer: Any, stated: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that were only the default of a class, and are not in transformers 5."""
    options = {key: getattr(tokenizer, key) for key in USUAL_OPTIONS}
    if options[_CLEAN_UP] and _CLEAN_UP not in stated:
        del options[_CLEAN_UP]
    if not tokenizer.is_fast and "padding_side" not in stated:  # Llama's two forms disagree
        del options["padding_side"]
    return options
