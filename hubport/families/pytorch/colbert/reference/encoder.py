"""The original of a ColBERT checkpoint: colbert-ai, from raw text to MaxSim.

A batch holds queries or documents, and the names of its inputs and outputs say which.
"""

from __future__ import annotations

from dataclasses import replace
from importlib.metadata import version
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from hubport.reference.workers import devices, torch_loading
from hubport.reference.workers.kit import Batch, Digest, Output, Probe, Recording, as_array, serve
from hubport.reference.workers.transformers.vocabulary import vocabulary_of
from hubport.reference.workers.vocabulary import RECENT_COMPOSITIONS, Example, Vocabulary

from . import ColbertRequest
from .loading import load_original
from .trainers import PLACEHOLDER

EMBEDDED_PER_SIDE = 10
"""About so many texts are embedded as queries, and as documents. All are tokenized."""
POOLED_QUERIES = 2
TIE = 1e-3
"""How close two segmentations' scores must be for float32 to confuse them in a long text."""
_STATED = (
    *("model_type", "vocab_size", "max_position_embeddings", "type_vocab_size"),
    *("num_attention_heads", "hidden_act", "layer_norm_eps", "initializer_range"),
    *("hidden_dropout_prob", "attention_probs_dropout_prob"),
    *("bos_token_id", "eos_token_id", "pad_token_id"),
)


class ColbertEncoder:
    def __init__(self, request: ColbertRequest) -> None:
        self.loaded = load_original(request)
        self.model = self.loaded.checkpoint
        self.texts = texts = request["texts"]
        config, stride = self.model.colbert_config, len(texts) // EMBEDDED_PER_SIDE
        # Each word is at least one token, so both sides must truncate this text.
        words = cycle(" ".join(self._untied(texts)[:EMBEDDED_PER_SIDE]).split())
        longest = " ".join(islice(words, max(config.query_maxlen, config.doc_maxlen)))
        self.queries = [*self._untied([*texts[::stride], ""]), longest]
        self.documents = [*self._untied([*texts[:3], *texts[stride // 2 :: stride], ""]), longest]

    def record(self) -> Recording:
        probes: list[Probe] = []
        tokenized = [self._tokenize(side, self.texts, probes) for side in ("query", "document")]
        queries = self._tokenize("query", self.queries, probes)
        documents = self._tokenize("document", self.documents, probes)
        pair = [self.queries[0], self.documents[1]]
        probes.append(Probe(pair, self.model.raw_tokenizer(*pair)["input_ids"]))

        query_vectors = self.model.queryFromText(self.queries).cpu()
        document_vectors = self._embed_documents(documents.inputs["document_attended"])
        scored = documents.inputs["document_scored"]
        queries.outputs["query_embeddings"] = Output.of(query_vectors)
        documents.outputs["document_embeddings"] = Output.of(document_vectors, where=scored)

        skiplist = [each for each in self.model.skiplist if isinstance(each, int)]
        scores = self._score(query_vectors, document_vectors, torch.from_numpy(scored))
        scoring = Batch({"skiplist": np.array(skiplist, np.int32)}, scores)
        backbone = {key: getattr(self.model.bert.config, key, None) for key in _STATED}
        stated = {key: value for key, value in backbone.items() if value is not None}
        return Recording(
            self._name(),
            probes,
            [*tokenized, queries, documents, scoring, *self._pool(queries)],
            embeddings=self._tables(),
            vocabulary=self._vocabulary(),
            config={**stated, **self.loaded.options},
        )

    def round_weights(self, dtype: str) -> None:
        torch_loading.round_weights(self.model, dtype)

    def _vocabulary(self) -> Vocabulary:
        tokenizer, limit = self.model.raw_tokenizer, self._max_length()
        vocabulary = replace(vocabulary_of(tokenizer, limit), max_length=limit)
        if hasattr(tokenizer, "sp_model"):  # the folder then spells out SentencePiece's rules
            ids = tokenizer(RECENT_COMPOSITIONS, add_special_tokens=False)["input_ids"]
            vocabulary.encodings.append(Example(RECENT_COMPOSITIONS, ids))
        return vocabulary

    def _score(self, queries: Any, documents: Any, scored: Any) -> dict[str, Output]:
        """Search scores by MaxSim whatever the `similarity`, which only training follows."""
        from colbert.modeling.colbert import ColBERT, colbert_score

        config = self.model.colbert_config
        maxsim = [colbert_score(query[None], documents, scored, config) for query in queries]
        scores = {"MaxSim": Output.of(torch.stack(maxsim))}
        if config.similarity == "l2":
            # One at a time: that score takes no mask, and would count padding as a token.
            alone = (vectors[kept][None] for vectors, kept in zip(documents, scored))
            l2 = [ColBERT.score(self.model, queries, document, None) for document in alone]
            scores["L2 score"] = Output.of(torch.stack(l2, dim=1))
        return scores

    def _pool(self, queries: Batch) -> list[Batch]:
        """ColBERT never uses the pooler, but whoever loads the backbone alone gets it."""
        if not self.loaded.has_pooler:
            return []
        ids = queries.inputs["query_ids"][:POOLED_QUERIES].astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        tensors = {name: devices.tensor(array, self.model) for name, array in inputs.items()}
        with torch.no_grad():
            outputs = self.model.bert(**tensors)
        return [Batch(inputs, {"pooler_output": Output.of(outputs.pooler_output)})]

    def _tables(self) -> dict[str, Digest]:
        return {
            name.split(".")[-1].replace("_", " "): Digest.of(as_array(module.weight))
            for name, module in self.model.bert.named_modules()
            if isinstance(module, torch.nn.Embedding)
        }

    def _max_length(self) -> int:
        """RoBERTa counts positions from after its padding index."""
        table = getattr(self.model.bert.embeddings, "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        reserved = 0 if padding is None else padding + 1
        positions = self.model.bert.config.max_position_embeddings - reserved
        return int(max(positions, self.model.colbert_config.doc_maxlen))

    def _untied(self, texts: list[str]) -> list[str]:
        """Leave out texts that have two best segmentations: a fast tokenizer may pick either."""
        tokenizer = self.model.raw_tokenizer
        if tokenizer.is_fast:
            return texts

        def is_tied(text: str) -> bool:
            best = tokenizer.sp_model.nbest_encode_as_ids(text, 2)
            scores = [sum(map(tokenizer.sp_model.get_score, ids)) for ids in best]
            return len(scores) == 2 and abs(scores[0] - scores[1]) < TIE

        return [text for text in texts if not is_tied(text)]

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
            probes.append(Probe([text], row[used].tolist(), self._pieces(text)))
        inputs = {"ids": ids.int(), "attended": attended.bool(), "scored": scored}
        arrays = {f"{side}_{name}": tensor.numpy() for name, tensor in inputs.items()}
        return Batch(arrays, {}, list(range(first, len(probes))))

    def _pieces(self, text: str) -> list[str] | None:
        """The pieces after the marker, if a slow tokenizer may break a tie in its own way."""
        tokenizer = self.model.raw_tokenizer
        if tokenizer.is_fast:
            return None
        if self.loaded.options[PLACEHOLDER]:
            return list(tokenizer.tokenize(f". {text}")[1:])
        return list(tokenizer.tokenize(text))

    def _name(self) -> str:
        name, trainer = f"colbert-ai {version('colbert-ai')}", self.loaded.trainer.name
        return f"{name} in place of {trainer}'s code" if trainer else name


if __name__ == "__main__":
    serve(devices.on_device(ColbertEncoder))
