"""No subword model: every word between spaces is looked up in the dictionary.

The decoder is per-token `Replace` steps, `Fuse`, then whole-string `Replace` steps.
"""

from hubport.tokenization.dictionary import UNK, Dictionary
from hubport.tokenization.steps import FUSE, WHITESPACE, one_of, replace, split
from hubport.tokenization.tokenizer import Pipeline, Tokenizer
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, UNUSED, Framing, Vocabulary


def whitespace_tokenizer(
    dictionary: Dictionary, *, max_length: int, framing: Framing = AS_IN_ROBERTA
) -> Tokenizer:
    vocabulary = Vocabulary.by_name(dictionary, dictionary.symbols, needed=(), framing=framing)
    pipeline = Pipeline(
        model={"type": "WordLevel", "vocab": vocabulary.ids, "unk_token": UNK},
        pre_tokenizers=[split(one_of(WHITESPACE) + "+", "Removed")],
        decoders=[replace(UNUSED, ""), replace(r"\z", " "), FUSE, replace(r" \z", "")],
    )
    return vocabulary.tokenizer(pipeline, max_length=max_length)
