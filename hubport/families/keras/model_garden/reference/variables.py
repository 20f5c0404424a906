"""The variables of a Model Garden BERT, by the ends of the names that it gives them today."""

from __future__ import annotations

from typing import Any

from hubport.reference.workers.keras.objects import StoredVariables
from hubport.reference.workers.kit import File, RefusedError
from hubport.reference.workers.tensorflow.setup import import_tensorflow

tf = import_tensorflow()

WORDS = "word_embeddings/embeddings"
POSITIONS = "position_embedding/embeddings"
TYPES = "type_embeddings/embeddings"
SENTENCE_LOGITS = "sentence_prediction/logits"
ANY_LOGITS = "predictions/transform/logits"
"""The layer of a tagger, of a span labeler, and of older classifiers of texts."""

_FORMER_NAMES = {
    "embedding_postprocessor/position_embeddings": POSITIONS,
    "embedding_postprocessor/type_embeddings": TYPES,
    "embedding_postprocessor/": "embeddings/",
    "self_attention/self_attention_output": "self_attention/attention_output",
    "self_attention_output": "self_attention/attention_output",
}


class Variables:
    def __init__(self, prefix: File) -> None:
        self._stored = StoredVariables(prefix)
        self._keys = {_current(name): key for name, key in self._stored.keys}
        self.round_to = "float32"

    def has(self, ending: str) -> bool:
        return self._key(ending) is not None

    def weight(self, ending: str) -> Any:
        if (key := self._key(ending)) is None:
            raise RefusedError(f"TensorFlow finds no variable {ending} in the checkpoint")
        return tf.cast(tf.cast(self._stored.read(key), self.round_to), tf.float32)

    def flag(self, attribute: str) -> bool | None:
        """A switch that the saved object holds, such as `do_lower_case`."""
        keys = (key for _, key in self._stored.keys if key.partition("/.")[0] == attribute)
        return next((bool(self._stored.read(key)) for key in keys), None)

    def _key(self, ending: str) -> str | None:
        names = [name for name in self._keys if f"/{name}".endswith(f"/{ending}")]
        return self._keys[min(names, key=len)] if names else None


def _current(name: str) -> str:
    for former, current in _FORMER_NAMES.items():
        name = name.replace(former, current)
    return name
