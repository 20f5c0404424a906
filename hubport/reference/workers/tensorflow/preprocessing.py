"""The tokenizer inside a SavedModel that takes strings, as in TF Hub's preprocessing models."""

from __future__ import annotations

from typing import Any, Iterator

from ..recording import Probe
from ..serve import RefusedError
from ..wire import File
from .google_tokenizers import WordPiece
from .setup import import_tensorflow


def calls_in(root: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each saved object that can be called, with its first argument and its result as specs.

    Those nearest to the root come first.
    """
    for each in import_tensorflow().train.TrackableView(root).descendants():
        traces = getattr(vars(each).get("__call__"), "concrete_functions", ())
        if traces and (arguments := traces[0].structured_input_signature[0]):
            yield each, arguments[0], traces[0].structured_outputs


def packed_length(root: Any) -> int:
    """The number of tokens to which the model pads or cuts every text."""
    for _, _, result in calls_in(root):
        if isinstance(result, dict) and "input_word_ids" in result:
            return int(result["input_word_ids"].shape[1])
    raise RefusedError("the SavedModel takes strings, but none of its layers makes input_word_ids")


class SavedWordPiece(WordPiece):
    """The ids are the SavedModel's own. The vocabulary file only says which token each is."""

    def __init__(self, root: Any, vocab: File) -> None:
        self._tf = tf = import_tensorflow()
        tokenizers = (
            each
            for each, argument, result in calls_in(root)
            if getattr(argument, "dtype", None) == tf.string
            and isinstance(result, (tf.RaggedTensor, tf.RaggedTensorSpec))
        )
        self._tokenize: Any = next(tokenizers, None)
        if self._tokenize is None:
            raise RefusedError(
                "the SavedModel takes strings, but its tokenizer cannot be called alone "
                "(--no-verify converts without running it)"
            )
        alphabet = "abcdefghijklmnopqrstuvwxyz"
        super().__init__(vocab, lower_case=self._of(alphabet) == self._of(alphabet.upper()))

    def encode(self, *texts: str) -> Probe:
        closed = (index for text in texts for index in (*self._of(text), self._ids["[SEP]"]))
        return Probe(list(texts), [self._ids["[CLS]"], *closed])

    def _of(self, text: str) -> list[int]:
        return list(self._tokenize(self._tf.constant([text])).flat_values.numpy().tolist())
