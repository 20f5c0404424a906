"""GPT-2's byte-level BPE: with its own ids, or behind a fairseq dictionary that lists them."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from hubport.errors import NetworkError, SourceError
from hubport.tokenization.dictionary import MASK, UNK, Dictionary
from hubport.tokenization.text import read_bytes, read_json, read_text
from hubport.tokenization.tokenizer import (
    AS_WRITTEN,
    Pipeline,
    Template,
    Tokenizer,
    tokenizer_files,
)
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, Framing, Vocabulary

_REPO = "openai-community/gpt2"
_REVISION = "607a30d783dfa663caf39e06633721c8d4cfcd7e"
_SHA256 = {
    "vocab.json": "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
    "merges.txt": "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5",
}
END_OF_TEXT = "<|endoftext|>"
_OWN_FILES_HINT = "name a folder that holds encoder.json and vocab.bpe in --tokenizer"

_INVISIBLE = (*range(0x21), *range(0x7F, 0xA1), 0xAD)
BYTE_LETTERS = [chr(0x100 + _INVISIBLE.index(n) if n in _INVISIBLE else n) for n in range(256)]
"""A visible byte stands for itself, and the other 68 for the characters from U+0100 on."""
_BYTES = frozenset(BYTE_LETTERS)
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}


def gpt2_tokenizer(
    encoder_json: Path,
    vocab_bpe: Path,
    dictionary: Dictionary,
    *,
    max_length: int,
    framing: Framing = AS_IN_ROBERTA,
) -> Tokenizer:
    encoder = read_encoder(encoder_json)
    merges, notes = _read_merges(vocab_bpe, encoder, original="fairseq")
    pieces = {str(number): piece for piece, number in encoder.items()}
    # Others, such as <|endoftext|>, come from no text and so need no alias.
    made = _BYTES | {left + right for left, right in merges}
    needed = [symbol for symbol, piece in pieces.items() if piece in made]
    # Only merges lead to a token here, so the padding can keep its names, as it does on the Hub.
    padding = {s: s for s in dictionary.symbols if s.startswith("madeupword") and s not in encoder}
    vocabulary = Vocabulary.arrange(dictionary, pieces | padding, needed=needed, framing=framing)
    vocabulary.require_fit(encoder, encoder_json.name)

    if missing := _BYTES - encoder.keys():
        notes.append(
            f"{encoder_json.name} lacks {len(missing)} of the 256 bytes. fairseq fails on text "
            f"that holds one, and this tokenizer gives `{UNK}`."
        )
    model = {"type": "BPE", "unk_token": UNK, "vocab": vocabulary.ids, "merges": merges}
    # RobertaTokenizer would skip a missing byte, and give a missing <mask> an id with no row.
    is_ordinary = framing == AS_IN_ROBERTA and MASK in dictionary and not missing
    return vocabulary.tokenizer(
        lambda: Pipeline(model, pre_tokenizers=[_BYTE_LEVEL], decoders=[_BYTE_LEVEL]),
        max_length=max_length,
        tokenizer_class="RobertaTokenizer" if is_ordinary else AS_WRITTEN,
        notes=notes,
    )


def plain_gpt2_tokenizer(encoder_json: Path, vocab_bpe: Path, *, max_length: int) -> Tokenizer:
    """The ids of encoder.json itself, with nothing put around a text."""
    encoder = read_encoder(encoder_json)
    merges, notes = _read_merges(vocab_bpe, encoder, original="GPT-2")
    if missing := _BYTES - encoder.keys():
        notes.append(
            f"{encoder_json.name} lacks {len(missing)} of the 256 bytes. GPT-2 fails on text "
            "that holds one, and this tokenizer skips it."
        )
    # GPT-2 never pads. Batches need a token to pad with, and this one is the custom.
    roles = ("bos_token", "eos_token", "pad_token", "unk_token") if END_OF_TEXT in encoder else ()
    special = {END_OF_TEXT: encoder[END_OF_TEXT]} if roles else {}
    template = Template(("$A",), ("$A", "$B"), dict.fromkeys(roles, END_OF_TEXT), special)
    model = {"type": "BPE", "vocab": encoder, "merges": merges}
    files = tokenizer_files(
        Pipeline(model, pre_tokenizers=[_BYTE_LEVEL], decoders=[_BYTE_LEVEL]),
        template,
        max_length=max_length,
        # GPT2Tokenizer would give a missing end of text an id with no row.
        tokenizer_class="GPT2Tokenizer" if special else AS_WRITTEN,
    )
    size = max(encoder.values(), default=-1) + 1
    return Tokenizer(files, size, notes=tuple(notes), special_ids=template.config_ids)


def published_gpt2_files() -> tuple[Path, Path]:
    """The encoder and the merges that fairseq downloads unless it is given others."""
    return _published("vocab.json"), _published("merges.txt")


def _published(name: str) -> Path:
    import huggingface_hub  # slow to import, and most conversions do without

    try:
        # A commit's file is read from the cache without a request. The repo is public, and an
        # expired token would only get in the way.
        path = Path(huggingface_hub.hf_hub_download(_REPO, name, revision=_REVISION, token=False))
    except Exception as error:  # the client, its transport and Xet each have their own kinds
        raise NetworkError(
            f"cannot download GPT-2's {name} from {_REPO} ({type(error).__name__})",
            hint=_OWN_FILES_HINT,
        ) from error
    if hashlib.sha256(read_bytes(path)).hexdigest() != _SHA256[name]:
        raise NetworkError(
            f"{path} is not the {name} that {_REPO} published: its SHA-256 differs",
            hint=f"delete {path.resolve()}, or {_OWN_FILES_HINT}",
        )
    return path


def read_encoder(path: Path) -> dict[str, int]:
    encoder = read_json(path)
    if any(type(number) is not int for number in encoder.values()):
        raise SourceError(f"{path} is not a table of pieces and their numbers")
    if len(set(encoder.values())) < len(encoder):
        raise SourceError(f"{path} gives one number to several pieces")
    return dict(sorted(encoder.items(), key=lambda item: item[1]))


def _read_merges(
    path: Path, encoder: Mapping[str, int], *, original: str
) -> tuple[list[tuple[str, str]], list[str]]:
    """The merges that can apply, best first, and a note if `original` skips the first."""
    lines = read_text(path).split("\n")
    notes = []
    if not lines[0].startswith("#"):
        notes.append(f"{path.name} has no header, so its first merge is skipped, as in {original}.")

    # Where a merge is listed twice, its later place counts.
    places = {
        (parts[0], parts[1]): number
        for number, line in enumerate(lines[1:-1], start=2)
        if len(parts := line.split()) == 2
    }
    pairs = sorted(places, key=places.__getitem__)
    made_at_all = {left + right for left, right in pairs}
    made = set(_BYTES & encoder.keys())
    merges = []
    for left, right in pairs:
        where = f"{path}, line {places[left, right]}"
        if left + right not in encoder:
            raise SourceError(
                f"{where}: the encoder lacks {left + right!r}", hint="are they of the same model?"
            )
        if left in made and right in made:
            made.add(left + right)
            merges.append((left, right))
        elif all(part in made or part in made_at_all for part in (left, right)):
            # fairseq applies a merge throughout a word before the next, and tokenizers does not.
            raise SourceError(f"{where}: a merge comes before the one that makes its part")
    return merges, notes
