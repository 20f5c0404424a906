"""How the program that trained a checkpoint differs from the colbert-ai that runs it here."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Mapping, Sequence

from hubport.reference.workers import disclosures

PLACEHOLDER = "marker_placeholder"
_V1_FIXES = {
    "attend_to_mask_tokens": False,
    "interaction": "colbert",
    "query_token_id": "[unused0]",
    "doc_token_id": "[unused1]",
    "query_token": "[Q]",
    "doc_token": "[D]",
}
OPTIONS = ("query_maxlen", "doc_maxlen", "mask_punctuation", "similarity", *_V1_FIXES)
_COLBERT_X_MARKERS = {"query_token_id": "[unused1]", "doc_token_id": "[unused2]"}
_PLAID_X_KEYS = ("force_resize_embeddings", "kd_loss", "n_query_alternative", "shuffle_passages")


@dataclass(frozen=True)
class Trainer:
    name: str | None = None
    """None for colbert-ai itself."""
    fixes: Mapping[str, Any] = field(default_factory=dict)
    """The options that are written into its code."""
    ignores: Sequence[str] = ()
    """Options that it stores in a checkpoint, though its code fixes them."""


COLBERT_AI = Trainer()
V1 = Trainer("ColBERT v1", {**_V1_FIXES, PLACEHOLDER: True})
COLBERT_X = Trainer(
    "ColBERT-X",
    {**V1.fixes, **_COLBERT_X_MARKERS, "mask_punctuation": False},
    ignores=["mask_punctuation"],
)
PLAID_X = Trainer("PLAID-X", {PLACEHOLDER: True})


def trainer_of(version: int, stored: Mapping[str, Any], state: Any, folder: Path) -> Trainer:
    """`folder` holds the tokenizer. ColBERT-X grows XLM-R's embedding by its two markers."""
    from transformers import AutoTokenizer

    if version == 2:
        return PLAID_X if any(key in stored for key in _PLAID_X_KEYS) else COLBERT_AI
    table = state.get("roberta.embeddings.word_embeddings.weight")
    if table is None:
        return V1
    tokens = {*AutoTokenizer.from_pretrained(folder).get_vocab(), *_COLBERT_X_MARKERS.values()}
    if len(tokens) != len(table):
        return V1
    if "base_model" not in stored:
        disclosures.assume("that ColBERT-X trained it, as the embedding's two added rows suggest")
    return COLBERT_X


def prepare_text_as(trainer: Trainer, checkpoint: Any, *, has_placeholder: bool) -> None:
    """Give colbert-ai's `Checkpoint` the tokenizers of `trainer`."""
    config = checkpoint.colbert_config
    if trainer is COLBERT_X:
        checkpoint.raw_tokenizer = _slow_tokenizer(checkpoint.raw_tokenizer, config.checkpoint)
    tokenizer = checkpoint.raw_tokenizer
    if trainer is COLBERT_X:
        _add_markers(tokenizer, list(_COLBERT_X_MARKERS.values()))
    elif trainer is PLAID_X:
        _add_markers(tokenizer, [config.query_token_id, config.doc_token_id])
    queries, documents = checkpoint.query_tokenizer, checkpoint.doc_tokenizer
    queries.tok = documents.tok = tokenizer
    queries.Q_marker_token_id = tokenizer.convert_tokens_to_ids(config.query_token_id)
    documents.D_marker_token_id = tokenizer.convert_tokens_to_ids(config.doc_token_id)
    if has_placeholder:
        disclosures.patch(
            f"{trainer.name or 'colbert-ai 0.2.20'}'s text preparation, reimplemented: "
            "'. ' goes before the text, and the marker overwrites its first token"
        )
        checkpoint.query_tokenizer = _Overwriting(tokenizer, config, is_query=True)
        checkpoint.doc_tokenizer = _Overwriting(tokenizer, config, is_query=False)


def _slow_tokenizer(fast: Any, folder: str) -> Any:
    from transformers import XLMRobertaTokenizer

    if Path(folder, "sentencepiece.bpe.model").is_file():
        return XLMRobertaTokenizer.from_pretrained(folder)
    disclosures.patch("tokenizer.json stands in for ColBERT-X's absent SentencePiece model")
    return fast


def _add_markers(tokenizer: Any, markers: Sequence[str]) -> None:
    known = tokenizer.get_vocab()
    absent = [marker for marker in markers if marker not in known]
    if absent:
        tokenizer.add_tokens(absent)
        disclosures.patch(f"the markers {' and '.join(absent)} are appended to the vocabulary")


@dataclass(frozen=True)
class _Overwriting:
    """Stands in for colbert-ai's QueryTokenizer or DocTokenizer, which insert the marker."""

    tokenizer: Any
    config: Any
    is_query: bool

    def tensorize(self, texts: Sequence[str], **_unused: Any) -> tuple[Any, Any]:
        tokenizer, config = self.tokenizer, self.config
        encoded = tokenizer(
            [f". {text}" for text in texts],
            padding="max_length" if self.is_query else "longest",
            truncation=True,
            max_length=config.query_maxlen if self.is_query else config.doc_maxlen,
            return_tensors="pt",
        )
        ids, attended = encoded["input_ids"], encoded["attention_mask"]
        marker = config.query_token_id if self.is_query else config.doc_token_id
        ids[:, 1] = tokenizer.convert_tokens_to_ids(marker)
        if self.is_query:
            ids[ids == tokenizer.pad_token_id] = tokenizer.mask_token_id
            if config.attend_to_mask_tokens:
                attended[ids == tokenizer.mask_token_id] = 1
        return ids, attended
