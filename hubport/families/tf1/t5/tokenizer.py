"""T5's vocabularies: SentencePiece with sentinels, or ByT5's bytes.

The class is never T5Tokenizer, which rebuilds the pipeline and starts a word after each sentinel.
"""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from hubport.families.tf1.t5.gin import Gin
from hubport.families.tf1.t5.options import FILE
from hubport.sdk import HOW_TO_SUPPLY, Draft, SourceError
from hubport.sdk.tf1 import is_own
from hubport.sdk.tokenizers import (
    BYTE_LETTERS,
    Pieces,
    Pipeline,
    Template,
    Vocabulary,
    longest_of,
    normalizers_for,
    pipeline_for,
    replace,
    tokenizer_files,
)

USUAL_SENTINELS = 100
_USUAL_NAMES = ("sentencepiece.model", "spiece.model")
_PATTERNS = (*_USUAL_NAMES, "*.model", "*.spm")
_SENTINEL = re.compile(r"▁<extra_id_\d+>")
_BYTE_TOKENS = ("<pad>", "</s>", "<unk>", *BYTE_LETTERS)


def plan_tokenizer(gin: Gin, draft: Draft, length: int) -> Path | str | None:
    """Returns what the reference reads: a model, or "bytes". One in doubt goes as a hint."""
    if draft.recipe.wants_tokenizer:
        with draft.refusals.collecting():
            if gin.mentions("ByteVocabulary"):
                return _plan_bytes(gin, draft, length)
            may_be_bytes = _fills(gin, draft, len(_BYTE_TOKENS)) and not gin.mentions(
                "SentencePiece"
            )
            if may_be_bytes and not draft.companions.find(*_PATTERNS):
                _doubt_bytes(gin, draft, _plan_bytes(gin, draft, length))
                return None
            path = draft.companions.require(*_PATTERNS, what="the SentencePiece model")
            _plan_pieces(draft.depend_on(path), gin, draft, length)
            if is_own(path, draft) and path.name in _USUAL_NAMES:
                return path
            doubt = f"that {path.name} is the vocabulary that the model was trained with"
            draft.hint("tokenizer", path, doubt)
    return None


def _plan_pieces(path: Path, gin: Gin, draft: Draft, length: int) -> None:
    pieces = Pieces.read(path)
    if not {*pieces.scores, pieces.unknown, "<s>"}.isdisjoint(pieces.tokens[:2]):
        raise SourceError(
            f"{path.name} is no vocabulary of T5, which starts with <pad> and </s>",
            hint=HOW_TO_SUPPLY,
        )
    count = _sentinels_to_add(pieces, gin, draft)
    _require_fit(gin, draft, f"{path.name} with {count} sentinels", len(pieces.tokens) + count)
    held = set(filter(_SENTINEL.fullmatch, pieces.tokens))
    tokens = [token[1:] if token in held else token for token in pieces.tokens]
    tokens += [f"<extra_id_{n}>" for n in reversed(range(count))]
    sentinels = [
        *(token[1:] for token in pieces.tokens if token in held),
        *tokens[len(pieces.tokens) :],
    ]
    pieces = dataclasses.replace(
        pieces,
        scores={piece: score for piece, score in pieces.scores.items() if piece not in held},
        user_defined=[piece for piece in pieces.user_defined if piece not in held],
    )
    template = _template(tokens, pieces.unknown, sentinels)
    vocabulary = Vocabulary(tokens, template, aliases=0, foreign=())
    normalizers = normalizers_for(path, pieces)
    if sentinels:  # each is a piece that holds the space before it, which its name here lacks
        normalizers.append(replace(f"▁(?={longest_of(sentinels)})", ""))
    pipeline = pipeline_for(pieces, vocabulary, normalizers, pieces.merges())
    pipeline = dataclasses.replace(
        pipeline,
        # Whitespace that the model does not normalise, such as U+0085, is unknown to it.
        pre_tokenizers=[s for s in pipeline.pre_tokenizers if s.get("behavior") != "Removed"],
        decoders=[replace(r"\A<(?=extra_id_\d+>\z)", "▁<"), *pipeline.decoders],
    )
    draft.files.update(
        tokenizer_files(
            pipeline, template, max_length=length, additional_special_tokens=sentinels[::-1]
        )
    )


def _sentinels_to_add(pieces: Pieces, gin: Gin, draft: Draft) -> int:
    """mT5's model has its own. Later releases of T5 no longer write the number to the gin file."""
    if not {"<extra_id_0>", "▁<extra_id_0>"}.isdisjoint(pieces.tokens):
        return 0
    stated = gin.get("SentencePieceVocabulary.extra_ids", gin.get("Vocabulary.extra_ids"))
    if type(stated) is int and stated >= 0:
        return stated
    size = len(pieces.tokens)
    has_no_room = _fills(gin, draft, size) and not _fills(gin, draft, size + USUAL_SENTINELS)
    count = 0 if has_no_room else USUAL_SENTINELS
    draft.hint("extra_ids", count, f"that {count} sentinels follow the vocabulary's pieces")
    return count


def _plan_bytes(gin: Gin, draft: Draft, length: int) -> str:
    _require_fit(gin, draft, "ByT5's vocabulary of bytes", len(_BYTE_TOKENS))
    ids = {token: index for index, token in enumerate(_BYTE_TOKENS)}
    step = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": False,
    }
    pipeline = Pipeline(
        {"type": "BPE", "vocab": ids, "merges": []},
        pre_tokenizers=[step],
        decoders=[step, replace("\ufffd", "")],  # the original skips what is not UTF-8
    )
    draft.files.update(tokenizer_files(pipeline, _template(_BYTE_TOKENS), max_length=length))
    draft.notes.append("ByT5's sentinels have no names. They are the ids from 258 downwards.")
    return "bytes"


def _doubt_bytes(gin: Gin, draft: Draft, vocabulary: str) -> None:
    draft.hint("tokenizer", vocabulary, "that the model reads bytes, as ByT5 does")
    if not gin.mentions("byt5"):
        draft.warnings.append(
            "The tokenizer is ByT5's, because the embedding has its size and no SentencePiece "
            "model came with the checkpoint. If there is one, name it with --tokenizer."
        )


def _template(
    tokens: Sequence[str], unknown: str = "<unk>", sentinels: Sequence[str] = ()
) -> Template:
    roles = {"pad_token": tokens[0], "eos_token": tokens[1], "unk_token": unknown}
    special = {*roles.values(), *sentinels}
    ids = {token: index for index, token in enumerate(tokens) if token in special}
    single = ("$A", tokens[1])
    return Template(single, (*single, "$B", tokens[1]), roles, ids, normalized=sentinels)


def _fills(gin: Gin, draft: Draft, size: int) -> bool:
    """Mesh TensorFlow rounds the embedding's rows up to a multiple."""
    multiple = gin.get("Unitransformer.vocab_divisor", scope="encoder")
    spare: int = draft.settings["vocab_size"] - size
    return 0 <= spare < (multiple if type(multiple) is int else 128)


def _require_fit(gin: Gin, draft: Draft, what: str, size: int) -> None:
    if not _fills(gin, draft, size):
        raise SourceError(
            f"{what} has {size:,} ids, which do not round up to the embedding's "
            f"{draft.settings['vocab_size']:,} rows. If only the number of sentinels is wrong, "
            f"state SentencePieceVocabulary.extra_ids in {FILE}",
            hint=HOW_TO_SUPPLY,
        )
