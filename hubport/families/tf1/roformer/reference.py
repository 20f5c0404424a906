"""RoFormer's forward pass, since bert4keras saves a graph of nothing but variables."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers import disclosures, tf1
from hubport.reference.workers.tensorflow.google_tokenizers import Tokenizer, WordPiece
from hubport.reference.workers.tf1 import POSITIONS, heads, tf
from hubport.reference.workers.wire import File

LENGTH = "max_position_embeddings"


class Words(WordPiece):
    """With a vocabulary of words, bert4keras keeps each of jieba's words that it knows."""

    def __init__(self, vocab: File, *, lower_case: bool) -> None:
        super().__init__(vocab, lower_case=lower_case)
        disclosures.patch("Google's WordPiece stands in for that of bert4keras")
        self._has_words = any(re.fullmatch("[一-鿿]{2,}", token) for token in self._tokens)
        if self._has_words:
            disclosures.assume("the ids of raw Chinese text, as spaces stood in for jieba's cuts")

    def _pieces(self, text: str) -> list[str]:
        cut, basic = super()._pieces, self._google.basic_tokenizer
        if not self._has_words:
            return cut(text)
        text = basic._clean_text(text)
        words = (basic._run_strip_accents(text.lower()) if basic.do_lower_case else text).split()
        return [piece for word in words for piece in ([word] if word in self._ids else cut(word))]


class Config(tf1.Config):
    def max_length(self) -> int:
        """No weight limits it, so the user may choose another than the file's."""
        return int(disclosures.hint(LENGTH) or super().max_length())

    def unseen_in_outputs(self, tokenizer: Tokenizer | None) -> dict[str, Any]:
        return {**super().unseen_in_outputs(tokenizer), "layer_norm_eps": self.epsilon()}

    def _load_tokenizer(self, files: Any, lower_case: bool) -> Tokenizer:
        return Words(files["vocab"], lower_case=lower_case)


class RoFormer(tf1.Encoder):
    def _table(self, name: str) -> Any:
        """Nothing is added for a position."""
        return (
            tf.zeros([self._config.max_length(), 1]) if name == POSITIONS else super()._table(name)
        )

    def _context(self, x: Any, projected: list[Any], penalty: Any, scope: str) -> Any:
        disclosures.hint("model_type")
        query, key, value = projected
        return super()._context(
            x, [self._rotated(query), self._rotated(key), value], penalty, scope
        )

    def _rotated(self, x: Any) -> Any:
        """Each pair of a head's channels turns by an angle that grows with the position."""
        x = tf1.split_heads(x, self._config.head_count())
        _, length, _, size = x.shape
        exponents = -2 * tf.range(size // 2, dtype=tf.float32) / size
        # TensorFlow's power is off by a last bit in float32, which a late position multiplies.
        rates = tf.constant([10000.0 ** float(each) for each in exponents], tf.float32)
        angles = tf.range(length, dtype=tf.float32)[:, None, None] * rates
        sin, cos = tf.sin(angles), tf.cos(angles)
        if dtype := self._variables.edited.round_to:  # transformers stores these among its weights
            sin, cos = (tf.cast(tf.cast(each, dtype), tf.float32) for each in (sin, cos))
        even, odd = x[..., ::2], x[..., 1::2]
        turned = tf.stack([even * cos - odd * sin, odd * cos + even * sin], axis=-1)
        return tf1.join_heads(tf1.join_heads(turned))


LANDMARKS = replace(
    bert.LANDMARKS,
    tables={name: table for name, table in bert.LANDMARKS.tables.items() if name != POSITIONS},
    outputs={"none": {}, "masked-lm": {heads.WORDS: "logits"}},
    forward=RoFormer,
    config=Config,
)

if __name__ == "__main__":
    tf1.serve_graph(LANDMARKS)
