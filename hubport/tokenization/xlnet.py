"""XLNet's tokenizer: its own preprocessing, then SentencePiece, with `2000,` cut in two.

The class is never XLNetTokenizer, which rebuilds the pipeline: it deletes vowel signs along with
accents, and leaves the comma on a piece such as `▁2000,`.
"""

import dataclasses
from pathlib import Path

from hubport.errors import SourceError
from hubport.tokenization.albert import preprocessing, without_trailing_commas
from hubport.tokenization.commas import MOST_DIGITS, cuts_at_commas
from hubport.tokenization.files import Files
from hubport.tokenization.pieces import Pieces
from hubport.tokenization.sentencepiece import normalizers_for, pipeline_for
from hubport.tokenization.steps import replace
from hubport.tokenization.tokenizer import Template, Tokenizer, tokenizer_files
from hubport.tokenization.vocabulary import Vocabulary

_SYMBOLS = ("<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>")
"""XLNet's code takes these for the first ids, without looking them up."""
_ROLES = ("unk", "bos", "eos", "cls", "sep", "pad", "mask")
_COMMA_WARNING = (
    f"A comma after more than {MOST_DIGITS} digits may make a number's pieces differ from those of "
    "XLNet, which segments it twice."
)


def xlnet_tokenizer(model: Path, *, lower_case: bool, max_length: int) -> Tokenizer:
    trained = Pieces.read(model)
    if tuple(trained.tokens[: len(_SYMBOLS)]) != _SYMBOLS:
        raise SourceError(
            f"{model.name} is no SentencePiece model of XLNet: "
            f"it does not start with {' '.join(_SYMBOLS)}",
            hint="name the right one with --tokenizer, or pass --tokenizer none",
        )
    template = Template(
        single=("$A", "<sep>", "<cls>"),
        pair=("$A", "<sep>", "$B", "<sep>", "<cls>"),
        roles={f"{role}_token": _SYMBOLS[index] for index, role in enumerate(_ROLES)},
        ids={symbol: index for index, symbol in enumerate(_SYMBOLS)},
        has_token_types=True,
        own_types={"<cls>": 2},
    )
    pieces = without_trailing_commas(trained)
    cleaning = [replace("``|''", '"'), *preprocessing(lower_case=lower_case)]
    vocabulary = Vocabulary(pieces.tokens, template, aliases=0, foreign=())
    normalizers = [*cleaning, *normalizers_for(model, pieces)]
    pipeline = pipeline_for(pieces, vocabulary, normalizers, pieces.merges())
    recut = sorted(trained.scores.keys() - pieces.scores.keys())

    def make() -> dict[str, bytes]:
        is_cut = recut and trained.algorithm == "unigram"
        cuts = cuts_at_commas(trained.scores, recut) if is_cut else []
        whole = dataclasses.replace(pipeline, pre_tokenizers=[*pipeline.pre_tokenizers, *cuts])
        return tokenizer_files(
            whole, template, max_length=max_length, do_lower_case=lower_case, padding_side="left"
        )

    files = Files.later(("tokenizer.json", "tokenizer_config.json"), make)
    warnings = (_COMMA_WARNING,) if recut else ()
    return Tokenizer(files, len(pieces.tokens), special_ids=template.config_ids, warnings=warnings)
