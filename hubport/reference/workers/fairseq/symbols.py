"""Raw text to the ids of a fairseq dictionary, and back."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Collection, Mapping, Sequence

import numpy as np

from .. import disclosures
from ..listing import Listing
from ..recording import Probe
from ..text_batches import TokenBatch, batches_of, probes_of, random_batches
from ..vocabulary import (
    USUAL_OPTIONS,
    AddedToken,
    Example,
    Scores,
    Spellings,
    Vocabulary,
    decodings,
    inputs_of,
    is_markup,
    normalizer_examples,
    plain_word,
    special_tokens,
)
from ..wire import FairseqVocabulary, File, Subwords, Texts
from . import text as fairseq_text
from .inventory import Inventory, inventory_of, misfit
from .setup import import_fairseq

MASK = "<mask>"
_FILES = ("sentencepiece_model", "bpe_codes", "gpt2_vocab_bpe")


class Symbols:
    """A dictionary with its subword model. `state` is the checkpoint, from `setup.load_state`.

    `added` are symbols of the task that look like words, and stand for no text.
    """

    def __init__(
        self,
        dictionary: Any,
        request: FairseqVocabulary,
        state: dict[str, Any],
        added: Collection[str] = (),
    ) -> None:
        self.dictionary = dictionary
        self.has_file = request["dictionary"] is not None
        """Without a file, the dictionary holds placeholders and no text can be encoded."""
        self._flags = _flags(state["text_flags"], request["subwords"])
        if "added_symbol" in self._flags:
            dictionary.add_symbol(self._flags["added_symbol"])
        if dictionary.symbols[-1] == self._flags.get("removed_symbol"):
            del dictionary.indices[dictionary.symbols.pop()], dictionary.count[-1]
        self._typed: Sequence[str] = self._flags.get("typed_tags", ())
        dictionary.pad_to_multiple_(self._flags.get("padding_factor", 1))
        self.subwords = fairseq_text.build_subwords(self._flags)
        self.name = f"fairseq {import_fairseq().__version__}"
        """What ran, for the report."""
        if fairseq_text.needs_stand_in(self._flags):
            self.name += ", with subword-nmt in place of fastBPE"
        self.words = [
            index
            for index, symbol in enumerate(dictionary.symbols)
            if index >= dictionary.nspecial
            and not (is_markup(symbol) or symbol.startswith("madeupword"))
            and not (symbol in self._typed or symbol in added)
        ]
        """The ids that stand for text."""

    def line(self, text: str) -> str:
        """The symbols of `text`, with a mask kept whole as `fill_mask` keeps it."""
        tag, _, rest = text.partition(" ")
        if tag in self._typed:
            disclosures.patch("the language tags that IndicTrans2 puts before a text's pieces")
            return f"{tag} {self.line(rest)}"
        if MASK not in text or MASK not in self.dictionary:
            return str(self.subwords.encode(text))
        return f" {MASK} ".join(self.subwords.encode(span.rstrip()) for span in text.split(MASK))

    def ids(self, line: str, *, append_eos: bool = True) -> Any:
        return self.dictionary.encode_line(
            line, add_if_not_exist=False, append_eos=append_eos
        ).long()

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.subwords.decode(" ".join(self.dictionary[index] for index in ids)))

    def probes_and_batches(
        self, texts: Texts, encode: Callable[..., Probe], length: int, closed: int = 1
    ) -> tuple[list[Probe], list[TokenBatch]]:
        """See `batches_of`. Without a dictionary there are no probes, and the ids are random."""
        if not self.has_file:
            return [], random_batches(self.words, length, self.dictionary.pad())
        probes = probes_of(texts, self, encode, length)
        return probes, batches_of(probes, length, self.dictionary.pad(), closed=closed)

    def vocabulary(
        self, max_length: int, tags: Sequence[str] = (), writes: Symbols | None = None
    ) -> Vocabulary:
        """`max_length` is the most ids that the model takes, and `tags` name its languages.

        The source side of a translation model must pass the target side as `writes`, because the
        folder's tokenizer encodes the one and decodes the other.
        """
        dictionary, inventory, roles = self.dictionary, self._inventory, self._roles()
        special = {dictionary[index]: index for index in roles.values()}
        special.update({tag: dictionary.index(tag) for tag in tags if tag in dictionary})
        typed = {tag: dictionary.index(tag) for tag in self._typed}
        tokens = self._tokens({**special, **typed})
        aliases = self._aliases(special)
        names = [token or symbol for token, symbol in zip(tokens, dictionary.symbols)]
        vocabulary = Vocabulary(
            roles,
            max_length,
            entries=Listing.of(names),
            is_unused=np.array([token is None for token in tokens]),
            aliases=Listing.of(aliases),
            added=special_tokens(special, self._encode, roles.get("mask_token")),
            decodings=(writes or self)._decodings(),
            word=(writes or self)._plain_word(),
            options=dict(USUAL_OPTIONS),
            inputs=inputs_of(has_token_types=False),
            misfit=self._misfit(),
        )
        for tag, index in typed.items():
            text = f"{tag} {self._typed[0]} a b"
            example = Example(text, self.ids(self.line(text), append_eos=False).tolist())
            vocabulary.added.append(AddedToken(index, is_skipped=False, in_text=example))
        if self._flags.get("bpe") == "sentencepiece":
            vocabulary.encodings = normalizer_examples([*special, *typed], self._encode)
        if inventory.scores is not None:
            scores = [inventory.scores.get(token or "") for token in (*tokens, *aliases)]
            vocabulary.scores = Scores.of(scores, bars_others=True)
        if inventory.merges is not None:
            # The others spell a special token, and such text never reaches the subword model.
            known = {*tokens, *aliases}
            vocabulary.merges = Listing.of([m for m in inventory.merges if "".join(m) in known])
        if writes is not None:
            vocabulary.spellings = writes._spellings(inventory, special)
        return vocabulary

    @cached_property
    def _inventory(self) -> Inventory:
        encoder = getattr(self.subwords, "subwords", self.subwords)  # inside Moses, if it is there
        return inventory_of(encoder, self._flags, self.dictionary.symbols)

    def _roles(self) -> dict[str, int]:
        """fairseq looks <s> and </s> up by name, so a dictionary that repeats one moves it."""
        dictionary = self.dictionary
        bos, eos = dictionary.index("<s>"), dictionary.index("</s>")
        roles = {"bos_token": bos, "cls_token": bos, "eos_token": eos, "sep_token": eos}
        roles.update(pad_token=dictionary.pad(), unk_token=dictionary.unk())
        return {**roles, "mask_token": dictionary.index(MASK)} if MASK in dictionary else roles

    def _tokens(self, special: Mapping[str, int]) -> list[str | None]:
        """By id, with None where no text produces the symbol, as when a later line repeats it."""
        ids, symbols = self.dictionary.indices, self.dictionary.symbols
        tokens = [
            token
            if ids[symbol] == index and symbol not in special and token not in special
            else None
            for index, (symbol, token) in enumerate(zip(symbols, self._inventory.tokens))
        ]
        for token, index in special.items():
            tokens[index] = token
        return tokens

    def _aliases(self, special: Collection[str]) -> list[str]:
        return sorted(set(self._inventory.made).difference(self._inventory.tokens, special))

    def _encode(self, text: str) -> list[int]:
        return list(self.ids(self.subwords.encode(text), append_eos=False).tolist())

    @cached_property
    def _produced_words(self) -> list[int]:
        tokens = self._inventory.tokens
        ids, symbols = self.dictionary.indices, self.dictionary.symbols
        return [n for n in self.words if tokens[n] is not None and ids[symbols[n]] == n]

    def _decodings(self) -> list[Example]:
        words = self._produced_words
        others = [self.dictionary.unk()]
        if "bpe_codes" in self._flags and "madeupword0000" in self.dictionary:
            others.append(self.dictionary.index("madeupword0000"))
        mixed = [*words[:1], *others, *words[-1:]]
        examples = decodings(words, self._encode, self.decode)
        return [*examples, Example(self.decode(mixed), mixed)]

    def _plain_word(self) -> Example | None:
        """Skips pieces that end in SentencePiece's space mark, since they decode with a space."""
        words = [n for n in self._produced_words[:100] if not self.dictionary[n].endswith("▁")]
        return plain_word(words, self._encode, self.decode)

    def _spellings(self, read: Inventory, special: Collection[str]) -> Spellings:
        """For a tokenizer that decodes this dictionary, though it encodes with `read`."""
        inventory, mark = self._inventory, self._flags.get("bpe_separator", "@@")
        is_word = np.zeros(len(self.dictionary), bool)
        is_word[self.words] = True
        texts: list[str | None] = [
            None if word or symbol.endswith(mark) else inventory.spell(symbol).strip()
            for word, symbol in zip(is_word.tolist(), self.dictionary.symbols)
        ]
        for index in self._produced_words:
            texts[index] = inventory.spell(inventory.tokens[index] or "")
        is_spelled = np.array([text is not None for text in texts])
        aliases = Listing.of(sorted(map(inventory.spell, self._aliases(special))))
        differs = inventory.tokens != read.tokens
        return Spellings(Listing.of(texts), is_spelled, is_word, aliases, differs)

    def _misfit(self) -> str | None:
        path = next((self._flags[key] for key in _FILES if key in self._flags), None)
        if path is None:
            return None
        tokens, symbols = self._inventory.tokens, self.dictionary.symbols
        strays = [symbols[index] for index in self.words if tokens[index] is None]
        return misfit(Path(path).name, strays, len(self.words), self._inventory.learnt, set(tokens))


def _flags(recorded: Mapping[str, Any], request: Subwords | None) -> dict[str, Any]:
    """fairseq's flags for text: the checkpoint's own, and what the converter had to add to them."""
    if request is None:
        return {}
    flags = {**recorded, **request["files"]}
    if flags["tokenizer"] == "moses" and (language := request["language"]):
        flags.update(source_lang=language, target_lang=language)
    for key in request["hints"]:
        flags.update(disclosures.hint(key))
    return flags


def load_dictionary(path: File | None, rows: int) -> Any:
    """Without a file, return a dictionary of `rows` placeholders."""
    dictionary_class = import_fairseq().data.Dictionary
    if path:
        return dictionary_class.load(path)
    placeholder = dictionary_class()
    while len(placeholder) < rows:
        placeholder.add_symbol(str(len(placeholder)))
    return placeholder
