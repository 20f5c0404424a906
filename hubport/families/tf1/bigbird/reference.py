"""Where the graph runner finds BigBird's parts, and how far a sparse one can be compared."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers import disclosures, tf1
from hubport.reference.workers.digests import Digest
from hubport.reference.workers.recording import Probe, Recording
from hubport.reference.workers.serve import serve
from hubport.reference.workers.tensorflow.google_tokenizers import PlainPieces, Tokenizer
from hubport.reference.workers.text_batches import TokenBatch
from hubport.reference.workers.tf1 import WORDS, heads, tf
from hubport.reference.workers.tf1.graph import UnusableGraphError
from hubport.reference.workers.tf1.original import Tf1Original
from hubport.reference.workers.tf1.own_graph import OwnGraph
from hubport.reference.workers.wire import File, TensorFlowRequest


class Pieces(PlainPieces):
    def __init__(self, model: File, for_line_feed: str | None) -> None:
        super().__init__(model, lower_case=False)
        self._for_line_feed = for_line_feed or "\n"

    def _disclose(self) -> None:
        disclosures.patch("BigBird's tokenizer: the steps around SentencePiece are reimplemented")

    def _cleaned(self, text: str) -> str:
        return text.replace("\n", self._for_line_feed)


class Flags(tf1.Config):
    """The flags that the scripts save, as pretrain.config or classifier.config."""

    def flag(self, name: str, hint: str | None = None) -> Any:
        stated = [flags[name] for flags in self._saved() if name in flags]
        return stated[0] if stated else disclosures.hint(hint or name)

    def is_scaled(self) -> bool:
        return bool(self.flag("rescale_embedding", hint="rescale_embeddings"))

    def dense_length(self) -> int | None:
        """Up to this length, each token of a sparse model attends to all. None in a full one."""
        is_short = any(flags["max_encoder_length"] <= 512 for flags in self._saved())
        if is_short or self.flag("attention_type") == "original_full":
            return None
        return int(3 * self.flag("block_size"))

    def attention(self) -> dict[str, Any]:
        """As transformers calls it. No compared output depends on it."""
        kind = "block_sparse" if self.dense_length() else "original_full"
        names = {"block_size": "block_size", "num_rand_blocks": "num_random_blocks"}
        sizes = {names[n]: flags[n] for flags in self._saved() for n in names if n in flags}
        return {"attention_type": kind, **sizes}

    def tokenizer(self, request: TensorFlowRequest) -> Tokenizer | None:
        files: Any = request["tokenizer"] or disclosures.hint("tokenizer")
        return Pieces(files["model"], self.flag("substitute_newline")) if files else None

    def _saved(self) -> list[dict[str, Any]]:
        return [file for file in self._files if "max_encoder_length" in file]


class FullAttention(tf1.Encoder):
    _config: Flags

    def _table(self, name: str) -> Any:
        table = super()._table(name)
        is_scaled = name == WORDS and self._config.is_scaled()
        return table * table.shape[1] ** 0.5 if is_scaled else table

    def _words(self, x: Any) -> Any:
        scope = "cls/predictions/transform"
        dense, norm = f"{scope}/dense", f"{scope}/LayerNorm"
        if not any(f"{dense}/" in name for name in self._variables.shapes):
            dense = norm = "transform"
        x = self._norm(self._activation(self._dense(x, dense)), norm)
        logits = tf.matmul(x, super()._table(WORDS), transpose_b=True)
        return logits + self._get("cls/predictions/output_bias")

    def _get(self, name: str) -> Any:
        if name.startswith("transform/"):
            return self._variables.value(self._variables.anywhere(name))
        if "/attention/" in name and name.endswith("/bias") and not self._variables.has(name):
            return 0.0
        return super()._get(name.replace("embeddings/LayerNorm", "encoder/LayerNorm"))


class BigBird(Tf1Original):
    _config: Flags

    def record(self) -> Recording:
        recording = super().record()
        if heads.LINEAR not in self._names:  # a classifier becomes BERT, which has no such settings
            recording.config.update(self._config.attention())
        return recording

    def _record_graph(
        self, graph: OwnGraph, probes: list[Probe], whole: list[TokenBatch]
    ) -> Recording:
        if (length := self._config.dense_length()) is None:
            return super()._record_graph(graph, probes, whole)
        if graph.length is None or graph.missing:
            raise UnusableGraphError("its graph lacks a fixed length or a head")
        # The last batch only widens the others to the length that the graph is fixed to.
        batches = [*self._text.batches(probes, length), self._text.batches(probes, graph.length)[1]]
        name = f"the checkpoint's own graph in TensorFlow {tf.__version__}, up to {length} tokens"
        return Recording(name, probes, self._run_as_one(graph, batches)[:-1])

    def _record_forward(self, probes: list[Probe], batches: list[TokenBatch]) -> Recording:
        if length := self._config.dense_length():
            batches = self._text.batches(probes, min(length, self._text.max_length))
        return super()._record_forward(probes, batches)

    def _digests(self) -> dict[str, Digest]:
        digests = super()._digests()
        if heads.LINEAR in self._names and self._config.is_scaled():  # BERT's table is scaled
            table = self._variables.value(self._tables[WORDS])
            digests[WORDS] = Digest.of(table * table.shape[1] ** 0.5)
        return digests


LANDMARKS = replace(bert.LANDMARKS, forward=FullAttention, config=Flags)

if __name__ == "__main__":
    serve(partial(BigBird, LANDMARKS))
