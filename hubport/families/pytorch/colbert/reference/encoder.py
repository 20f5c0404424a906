"""The original of a ColBERT checkpoint: colbert-ai."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import torch

from hubport.reference.workers import devices
from hubport.reference.workers.kit import Output, serve
from hubport.reference.workers.vocabulary import RECENT_COMPOSITIONS, Example, Vocabulary

from . import ColbertRequest
from .loading import load_original
from .retriever import Retriever
from .trainers import PLACEHOLDER

TIE = 1e-3
"""How close two segmentations' scores must be for float32 to confuse them in a long text."""


class ColbertEncoder(Retriever):
    def __init__(self, request: ColbertRequest) -> None:
        loaded, name = load_original(request), f"colbert-ai {version('colbert-ai')}"
        trainer = loaded.trainer.name
        self.name = f"{name} in place of {trainer}'s code" if trainer else name
        self.model, self.options = loaded.checkpoint, loaded.options
        self.backbone, self.tokenizer = self.model.bert, self.model.raw_tokenizer
        self.texts, self.has_pooler = request["texts"], loaded.has_pooler
        self.skiplist = [each for each in self.model.skiplist if isinstance(each, int)]

    def tensorize(self, side: str, texts: list[str]) -> tuple[Any, Any, Any]:
        checkpoint = self.model
        tokenizer = checkpoint.query_tokenizer if side == "query" else checkpoint.doc_tokenizer
        ids, attended = tokenizer.tensorize(texts)
        skiplist = [] if side == "query" else checkpoint.skiplist
        return ids, attended, torch.tensor(checkpoint.mask(ids, skiplist))

    def embed(self, side: str, texts: list[str]) -> Any:
        embed = self.model.queryFromText if side == "query" else self.model.docFromText
        return embed(texts).cpu()

    def score(self, queries: Any, documents: Any, scored: dict[str, Any]) -> dict[str, Output]:
        """Search scores by MaxSim whatever the `similarity`, which only training follows."""
        from colbert.modeling.colbert import ColBERT, colbert_score

        config, mask = self.model.colbert_config, scored["document"]
        maxsim = [colbert_score(query[None], documents, mask, config) for query in queries]
        scores = {"MaxSim": Output.of(torch.stack(maxsim))}
        if config.similarity == "l2":
            # One at a time: that score takes no mask, and would count padding as a token.
            alone = (vectors[kept][None] for vectors, kept in zip(documents, mask))
            l2 = [ColBERT.score(self.model, queries, document, None) for document in alone]
            scores["L2 score"] = Output.of(torch.stack(l2, dim=1))
        return scores

    def vocabulary(self) -> Vocabulary:
        vocabulary = super().vocabulary()
        if hasattr(self.tokenizer, "sp_model"):  # the folder then spells out SentencePiece's rules
            ids = self.tokenizer(RECENT_COMPOSITIONS, add_special_tokens=False)["input_ids"]
            vocabulary.encodings.append(Example(RECENT_COMPOSITIONS, ids))
        return vocabulary

    def untied(self, texts: list[str]) -> list[str]:
        """Leave out texts that have two best segmentations: a fast tokenizer may pick either."""
        tokenizer = self.tokenizer
        if tokenizer.is_fast:
            return texts

        def is_tied(text: str) -> bool:
            best = tokenizer.sp_model.nbest_encode_as_ids(text, 2)
            scores = [sum(map(tokenizer.sp_model.get_score, ids)) for ids in best]
            return len(scores) == 2 and abs(scores[0] - scores[1]) < TIE

        return [text for text in texts if not is_tied(text)]

    def pieces(self, text: str) -> list[str] | None:
        """The pieces after the marker, if a slow tokenizer may break a tie in its own way."""
        tokenizer = self.tokenizer
        if tokenizer.is_fast:
            return None
        if self.options[PLACEHOLDER]:
            return list(tokenizer.tokenize(f". {text}")[1:])
        return list(tokenizer.tokenize(text))


if __name__ == "__main__":
    serve(devices.on_device(ColbertEncoder, maps_itself=True))
