"""What is recorded of a ColBERT, from raw text to MaxSim, whichever library runs it.

A batch holds queries or documents, and the names of its inputs and outputs say which.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from hubport.reference.workers import devices, own_inputs, torch_loading
from hubport.reference.workers.kit import Batch, Digest, Output, Probe, Recording, as_array
from hubport.reference.workers.transformers.vocabulary import vocabulary_of
from hubport.reference.workers.vocabulary import Vocabulary

EMBEDDED_PER_SIDE = 10
"""About so many texts are embedded as queries, and as documents. All are tokenized."""
POOLED_QUERIES = 2

_STATED = (
    *("model_type", "vocab_size", "max_position_embeddings", "num_attention_heads"),
    *("initializer_range", "bos_token_id", "eos_token_id", "pad_token_id"),
)
_OF_BERT = (
    *("type_vocab_size", "hidden_act", "layer_norm_eps"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob"),
)
_OF_MODERNBERT = (
    *("cls_token_id", "sep_token_id", "hidden_activation", "norm_eps", "local_attention"),
    *("attention_dropout", "embedding_dropout", "mlp_dropout"),
)


class Retriever(ABC):
    name: str
    model: Any
    backbone: Any
    tokenizer: Any
    texts: list[str]
    options: dict[str, Any]
    """Those that it runs with, by their keys in artifact.metadata."""
    skiplist: list[int]
    has_pooler: bool

    @abstractmethod
    def tensorize(self, side: str, texts: list[str]) -> tuple[Any, Any, Any]:
        """The padded ids, which of them are attended to, and which are scored."""

    @abstractmethod
    def embed(self, side: str, texts: list[str]) -> Any:
        """A vector for each of the padded ids, on the CPU."""

    @abstractmethod
    def score(self, queries: Any, documents: Any, scored: dict[str, Any]) -> dict[str, Output]:
        """Every query against every document. `scored` has a mask for each side."""

    def untied(self, texts: list[str]) -> list[str]:
        return texts

    def pieces(self, text: str) -> list[str] | None:
        return None

    def round_weights(self, dtype: str) -> None:
        torch_loading.round_weights(self.model, dtype)

    def record(self) -> Recording:
        probes: list[Probe] = []
        texts = self._embedded_texts()
        tokenized = [self._tokenize(side, self.texts, probes) for side in texts]
        batches = {side: self._tokenize(side, each, probes) for side, each in texts.items()}
        pair = [texts["query"][0], texts["document"][1]]
        probes.append(Probe(pair, self.tokenizer(*pair)["input_ids"]))

        vectors, scored = {}, {}
        for side, batch in batches.items():
            vectors[side] = self._embed_all(side, texts[side], batch.inputs[f"{side}_attended"])
            scored[side] = torch.from_numpy(batch.inputs[f"{side}_scored"])
            batch.outputs[f"{side}_embeddings"] = Output.of(vectors[side], scored[side].numpy())
        scores = self.score(vectors["query"], vectors["document"], scored)
        scoring = Batch({"skiplist": np.array(self.skiplist, np.int32)}, scores)

        config = self.backbone.config
        keys = (*_STATED, *(_OF_MODERNBERT if config.model_type == "modernbert" else _OF_BERT))
        stated = {key: getattr(config, key, None) for key in keys}
        return Recording(
            self.name,
            probes,
            [*tokenized, *batches.values(), scoring, *self._pool(batches["query"])],
            embeddings=self._tables(),
            vocabulary=self.vocabulary(),
            config={**{k: v for k, v in stated.items() if v is not None}, **self.options},
        )

    def vocabulary(self) -> Vocabulary:
        limit = self._max_length()
        return replace(vocabulary_of(self.tokenizer, limit), max_length=limit)

    def _embedded_texts(self) -> dict[str, list[str]]:
        texts, stride = self.texts, len(self.texts) // EMBEDDED_PER_SIDE
        # Each word is at least one token, so both sides must truncate this text.
        words = cycle(" ".join(self.untied(texts)[:EMBEDDED_PER_SIDE]).split())
        count = max(self.options["query_maxlen"], self.options["doc_maxlen"])
        longest = " ".join(islice(words, count))
        queries, documents = [*texts[::stride], ""], [*texts[:3], *texts[stride // 2 :: stride], ""]
        if own := own_inputs.texts():  # a text that is not part of a pair plays both roles
            queries, documents = ([*dict.fromkeys(each[at] for each in own)] for at in (0, -1))
        return {
            "query": [*self.untied(queries), longest],
            "document": [*self.untied(documents), longest],
        }

    def _embed_all(self, side: str, texts: list[str], attended: Any) -> torch.Tensor:
        """In two padded batches by length, and the longest alone: padding costs as text does."""
        order = attended.sum(axis=1).argsort()
        vectors = torch.zeros(*attended.shape, self.options["dim"])
        for rows in filter(len, (*np.array_split(order[:-1], 2), order[-1:])):
            embedded = self.embed(side, [texts[row] for row in rows])
            vectors[rows, : embedded.shape[1]] = embedded
        return vectors

    def _tokenize(self, side: str, texts: list[str], probes: list[Probe]) -> Batch:
        """A batch without outputs, whose texts are added to `probes`."""
        (ids, attended, scored), first = self.tensorize(side, texts), len(probes)
        for text, row, used in zip(texts, ids, attended.bool() | scored):
            probes.append(Probe([text], row[used].tolist(), self.pieces(text)))
        inputs = {"ids": ids.int(), "attended": attended.bool(), "scored": scored}
        arrays = {f"{side}_{name}": tensor.numpy() for name, tensor in inputs.items()}
        return Batch(arrays, {}, list(range(first, len(probes))))

    def _pool(self, queries: Batch) -> list[Batch]:
        """ColBERT never uses the pooler, but whoever loads the backbone alone gets it."""
        if not self.has_pooler:
            return []
        ids = queries.inputs["query_ids"][:POOLED_QUERIES].astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        tensors = {name: devices.tensor(array, self.model) for name, array in inputs.items()}
        with torch.no_grad():
            outputs = self.backbone(**tensors)
        return [Batch(inputs, {"pooler_output": Output.of(outputs.pooler_output)})]

    def _tables(self) -> dict[str, Digest]:
        return {
            name.split(".")[-1].replace("_", " "): Digest.of(as_array(module.weight))
            for name, module in self.backbone.named_modules()
            if isinstance(module, torch.nn.Embedding)
        }

    def _max_length(self) -> int:
        """RoBERTa counts positions from after its padding index."""
        table = getattr(self.backbone.embeddings, "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        reserved = 0 if padding is None else padding + 1
        positions = self.backbone.config.max_position_embeddings - reserved
        return int(max(positions, self.options["doc_maxlen"]))
