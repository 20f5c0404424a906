"""ALBERT's tokenizer: its own preprocessing, then SentencePiece with the model's own ids.

The class is never AlbertTokenizer, which rebuilds the pipeline: it rewrites quotation marks,
deletes vowel signs along with accents, and leaves the comma on a piece such as `▁2010,`.
"""

import dataclasses
import sys
import unicodedata
from pathlib import Path

from hubport.errors import SourceError
from hubport.tokenization.pieces import Pieces
from hubport.tokenization.sentencepiece import normalizers_for, pipeline_for
from hubport.tokenization.steps import WHITESPACE, Step, lower_casing, one_of, replace
from hubport.tokenization.tokenizer import Template, Tokenizer, tokenizer_files
from hubport.tokenization.vocabulary import Vocabulary

_CLS, _SEP = "[CLS]", "[SEP]"
_COMMA_NOTE = (
    "A few numbers with a comma, such as 21,096, may be cut into other pieces than in ALBERT, "
    "which segments them twice."
)


def albert_tokenizer(
    model: Path, *, lower_case: bool, max_length: int, plain: bool = False
) -> Tokenizer:
    """A `plain` one is that of BERT's forks, which at most lower-case before SentencePiece."""
    pieces = Pieces.read(model)
    ids = {token: index for index, token in enumerate(pieces.tokens)}
    if absent := [token for token in (_CLS, _SEP) if token not in ids]:
        raise SourceError(
            f"{model.name} is no SentencePiece model of {'BERT' if plain else 'ALBERT'}: "
            f"it lacks {', '.join(absent)}",
            hint="name the right one with --tokenizer, or pass --tokenizer none",
        )
    pads = ("<pad>", "[PAD]") if plain else ("<pad>",)
    roles = {
        "bos_token": _CLS,
        "cls_token": _CLS,
        "eos_token": _SEP,
        "sep_token": _SEP,
        "unk_token": pieces.unknown,
        "pad_token": next((pad for pad in pads if pad in ids), pieces.tokens[0]),
        "mask_token": "[MASK]",
    }
    template = Template.of_bert(roles, ids, mask_takes_space=True)
    trained, cleaning = pieces, lower_casing() if lower_case else []
    if not plain:
        pieces, cleaning = without_trailing_commas(pieces), preprocessing(lower_case=lower_case)
    normalizers = [*cleaning, *normalizers_for(model, pieces)]
    vocabulary = Vocabulary(pieces.tokens, template, aliases=0, foreign=())
    pipeline = pipeline_for(pieces, vocabulary, normalizers, pieces.merges())
    if plain:  # whitespace that the model does not normalise, such as U+0085, is then unknown
        kept = [step for step in pipeline.pre_tokenizers if step.get("behavior") != "Removed"]
        pipeline = dataclasses.replace(pipeline, pre_tokenizers=kept)
    files = tokenizer_files(pipeline, template, max_length=max_length, do_lower_case=lower_case)
    notes = () if len(pieces.scores) == len(trained.scores) else (_COMMA_NOTE,)
    return Tokenizer(files, len(ids), notes=notes, special_ids=template.config_ids)


def preprocessing(*, lower_case: bool, keep_accents: bool = False) -> list[Step]:
    """Single spaces and no accents, whatever the casing."""
    accents = filter(unicodedata.combining, map(chr, range(sys.maxunicode + 1)))
    without_accents: list[Step] = [{"type": "NFKD"}, replace(one_of(accents), "")]
    return [
        replace(f"{one_of(WHITESPACE)}+", " "),
        replace(r"\A | \z", ""),
        *([] if keep_accents else without_accents),
        *(lower_casing() if lower_case else []),
    ]


def without_trailing_commas(pieces: Pieces) -> Pieces:
    """ALBERT cuts a piece such as `▁2010,` in two after segmenting, so none may be chosen here."""
    scores = {
        piece: score
        for piece, score in pieces.scores.items()
        if not (piece.endswith(",") and piece[-2:-1].isdigit())
    }
    return dataclasses.replace(pieces, scores=scores)
