"""The parts of a tokenizer.json, for a family whose framework's usual tokenizers do not fit."""

from hubport.tokenization import albert, wordpiece
from hubport.tokenization.casing import is_lower_cased
from hubport.tokenization.dictionary import BOS, EOS, MASK, Dictionary
from hubport.tokenization.gpt2 import BYTE_LETTERS, gpt2_tokenizer, read_encoder
from hubport.tokenization.pieces import Pieces
from hubport.tokenization.sentencepiece import normalizers_for, pipeline_for
from hubport.tokenization.steps import Step, longest_of, replace
from hubport.tokenization.tensorflow_text import as_tensorflow_text
from hubport.tokenization.tokenizer import (
    AS_WRITTEN,
    Pipeline,
    Template,
    Tokenizer,
    surrounded,
    tokenizer_files,
)
from hubport.tokenization.two_dictionaries import decoding_as
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, Framing, Vocabulary

__all__ = ["AS_IN_ROBERTA", "BOS", "EOS", "MASK", "Dictionary", "Framing", "Vocabulary"]
__all__ += ["Pieces", "albert", "is_lower_cased", "normalizers_for", "pipeline_for", "wordpiece"]
__all__ += ["AS_WRITTEN", "Step", "Template", "Tokenizer", "tokenizer_files"]
__all__ += ["as_tensorflow_text", "decoding_as", "replace", "surrounded"]
__all__ += ["BYTE_LETTERS", "Pipeline", "gpt2_tokenizer", "longest_of", "read_encoder"]
