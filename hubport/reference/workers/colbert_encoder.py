"""The original of a ColBERT checkpoint: colbert-ai, from raw text to MaxSim.

A batch holds queries or documents, and the names of its inputs and outputs say which.
"""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from . import devices, torch_loading
from .colbert_loading import load_original
from .colbert_texts import short_texts, too_long
from .recording import Batch, Output, Probe, Recording
from .serve import Request, serve


class ColbertEncoder:
    def __init__(self, request: Request) -> None:
        self.model = load_original(request)
        self.is_v1 = request["version"] == 1
        self.texts = request["texts"]
        config = self.model.colbert_config
        longest = too_long(self.texts, max(config.query_maxlen, config.doc_maxlen))
        self.queries = [*short_texts(self.texts, "query"), longest]
        self.documents = [*short_texts(self.texts, "document"), longest]

    def record(self) -> Recording:
        from colbert.modeling.colbert import colbert_score

        probes: list[Probe] = []
        tokenized = [self._tokenize(side, self.texts, probes) for side in ("query", "document")]
        queries = self._tokenize("query", self.queries, probes)
        documents = self._tokenize("document", self.documents, probes)

        query_vectors = self.model.queryFromText(self.queries).cpu()
        document_vectors = self._embed_documents(documents.inputs["document_attended"])
        scored = documents.inputs["document_scored"]
        queries.outputs["query_embeddings"] = Output.of(query_vectors)
        documents.outputs["document_embeddings"] = Output.of(document_vectors, where=scored)

        config, mask = self.model.colbert_config, torch.from_numpy(scored)
        scores = [
            colbert_score(query[None], document_vectors, mask, config) for query in query_vectors
        ]
        maxsim = Batch({}, {"MaxSim": Output.of(torch.stack(scores))})
        return Recording(self._name(), probes, [*tokenized, queries, documents, maxsim])

    def round_weights(self, dtype: str) -> None:
        torch_loading.round_weights(self.model, dtype)

    def _embed_documents(self, attended: Any) -> torch.Tensor:
        """In two padded batches by length, and the longest alone: padding costs as text does."""
        order = attended.sum(axis=1).argsort()
        vectors = torch.zeros(*attended.shape, self.model.colbert_config.dim)
        for rows in (*np.array_split(order[:-1], 2), order[-1:]):
            embedded = self.model.docFromText([self.documents[row] for row in rows]).cpu()
            vectors[rows, : embedded.shape[1]] = embedded
        return vectors

    def _tokenize(self, side: str, texts: list[str], probes: list[Probe]) -> Batch:
        """A batch without outputs, whose texts are added to `probes`."""
        checkpoint = self.model
        tokenizer = checkpoint.query_tokenizer if side == "query" else checkpoint.doc_tokenizer
        ids, attended = tokenizer.tensorize(texts)
        skiplist = [] if side == "query" else checkpoint.skiplist
        scored = torch.tensor(checkpoint.mask(ids, skiplist))
        first = len(probes)
        for text, row, used in zip(texts, ids, attended.bool() | scored):
            probes.append(Probe([text], row[used].tolist()))
        inputs = {"ids": ids.int(), "attended": attended.bool(), "scored": scored}
        arrays = {f"{side}_{name}": tensor.numpy() for name, tensor in inputs.items()}
        return Batch(arrays, {}, list(range(first, len(probes))))

    def _name(self) -> str:
        name = f"colbert-ai {version('colbert-ai')}"
        return f"{name} with v1's defaults, in place of the v1 code" if self.is_v1 else name


if __name__ == "__main__":
    serve(devices.on_device(ColbertEncoder))
