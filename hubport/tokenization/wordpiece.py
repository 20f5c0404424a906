"""BERT's WordPiece, as Google's tokenization.py computes it.

The class is never BertTokenizer, which rebuilds the pipeline: it gives up on words of over 100
characters instead of 200, deletes private-use characters and misses the final form of sigma.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from hubport.errors import SourceError
from hubport.tokenization.steps import longest_of, lower_casing, replace, split
from hubport.tokenization.text import decoded, read_bytes, tidy
from hubport.tokenization.tokenizer import Pipeline, Template, Tokenizer, tokenizer_files

CONTINUATION = "##"
_LONGEST_WORD = 200
BERT_ROLES = {
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "unk_token": "[UNK]",
    "pad_token": "[PAD]",
    "mask_token": "[MASK]",
}
_REQUIRED = ("cls_token", "sep_token", "unk_token")

_DELETED = r"[\p{Cc}\p{Cf}\x{FFFD}&&[^\t\n\r]]"
_SPACES = r"[\t\n\r\p{Z}]+"
_PUNCTUATION = r"\p{P}$+<=>^`|~"
_IDEOGRAPHS = (
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}"
    r"\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}\x{2F800}-\x{2FA1F}"
)
ISOLATED = _PUNCTUATION + _IDEOGRAPHS
"""The characters that are words by themselves."""


def read_vocabulary(path: Path) -> list[str]:
    """The tokens by id. Only a line feed ends one: Chinese BERT lists other line separators."""
    lines = decoded(tidy(read_bytes(path)), path).split("\n")[:-1]
    return [line.strip() for line in lines]


def wordpiece_tokenizer(
    vocab: Path,
    *,
    lower_case: bool,
    max_length: int,
    whole: Collection[str] = (),
    roles: Mapping[str, str] = BERT_ROLES,
    cls_type: int = 0,
) -> Tokenizer:
    """One of `whole` that stands between spaces is not cut at punctuation or ideographs.

    `roles` names the special tokens, and `cls_type` is the token type of the one that opens a text.
    """
    tokens = _distinct(read_vocabulary(vocab))
    ids = {token: index for index, token in enumerate(tokens)}
    if absent := [roles[role] for role in _REQUIRED if roles[role] not in ids]:
        raise SourceError(
            f"{vocab.name} is no WordPiece vocabulary: it lacks {', '.join(absent)}",
            hint="name the right one with --tokenizer, or pass --tokenizer none",
        )
    # The original pads with id 0, whatever its name.
    roles = {**roles, **({} if roles["pad_token"] in ids else {"pad_token": tokens[0]})}
    template = Template.of_bert(roles, ids, mask_takes_space=False)
    template = dataclasses.replace(template, own_types={roles["cls_token"]: cls_type})
    uncased = [*lower_casing(), {"type": "NFD"}, replace(r"\p{Mn}", "")]
    kept = rf"\A{longest_of(whole)}\z|" if whole else ""
    pipeline = Pipeline(
        model={
            "type": "WordPiece",
            "unk_token": roles["unk_token"],
            "continuing_subword_prefix": CONTINUATION,
            "max_input_chars_per_word": _LONGEST_WORD,
            "vocab": ids,
        },
        normalizers=[replace(_DELETED, ""), *(uncased if lower_case else [])],
        pre_tokenizers=[
            split(_SPACES, "Removed"),
            split(f"{kept}[{ISOLATED}]", "Isolated"),
        ],
        decoders=[{"type": "WordPiece", "prefix": CONTINUATION, "cleanup": True}],
    )
    files = tokenizer_files(pipeline, template, max_length=max_length, do_lower_case=lower_case)
    files["vocab.txt"] = "".join(f"{token}\n" for token in tokens).encode()
    return Tokenizer(files, len(tokens), special_ids=template.config_ids)


def _distinct(tokens: Sequence[str]) -> list[str]:
    """Of a token's several lines the last counts. The others get a name that no text matches."""
    last = {token: index for index, token in enumerate(tokens)}
    return [
        token if token and last[token] == index else f"{token} (unused {index})".lstrip()
        for index, token in enumerate(tokens)
    ]
