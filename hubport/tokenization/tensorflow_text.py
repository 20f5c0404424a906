"""WordPiece as tensorflow-text computes it, in the preprocessing models of TF Hub.

Unlike Google's tokenization.py, it folds case with NFKC, reads a control character as a space,
splits at no space beyond ASCII, and gives up on a word of over 100 bytes.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace as replaced

from hubport.tokenization.steps import Step, literal, replace, split
from hubport.tokenization.tokenizer import Tokenizer
from hubport.tokenization.wordpiece import ISOLATED

_LONGEST_WORD = 100
_BY_WIDTH = {2: r"\x{80}-\x{7FF}", 3: r"\x{800}-\x{FFFF}", 4: r"\x{10000}-\x{10FFFF}"}
_NO_TOKEN = "\U0010ffff"


def as_tensorflow_text(tokenizer: Tokenizer, *, lower_case: bool) -> Tokenizer:
    """A `wordpiece_tokenizer` with the steps of tensorflow-text's BertTokenizer."""
    document = json.loads(tokenizer.files["tokenizer.json"])
    model = document["model"]
    normalizers = [
        *(_case_folding(model["vocab"]) if lower_case else ()),
        replace(r"[\p{Cc}\p{Cf}]", " "),
        *_long_words(),
    ]
    cuts = [split(" +", "Removed"), split(f"[{ISOLATED}]", "Isolated")]
    model["max_input_chars_per_word"] = _LONGEST_WORD
    document["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": cuts}
    content = json.dumps(document, ensure_ascii=False, separators=(",", ":")) + "\n"
    return replaced(tokenizer, files={**tokenizer.files, "tokenizer.json": content.encode()})


def _case_folding(tokens: Iterable[str]) -> Iterator[Step]:
    """Unicode's NFKC_Casefold, and then no accents."""
    yield from ({"type": "NFKD"}, {"type": "Lowercase"})
    # Folding goes further than lower-casing for ß, ς and a few more. Most make no token either way.
    alphabet = set().union(*tokens)
    for letter in map(chr, range(0xDF, 0xABC0)):
        folded = letter.casefold()
        if letter == letter.lower() != folded and not alphabet.isdisjoint(letter + folded):
            yield replace(literal(letter), folded)
    yield {"type": "NFKD"}
    yield replace(r"[\p{Default_Ignorable_Code_Point}\p{Mn}]", "")


def _long_words() -> Iterator[Step]:
    """tokenizers counts characters. This counts bytes, within each run of equally wide ones."""
    for width, characters in _BY_WIDTH.items():
        yield replace(f"[{characters}&&[^{ISOLATED}]]{{{_LONGEST_WORD // width + 1},}}", _NO_TOKEN)
