"""The real PyLate, on a copy of the folder that names no code and holds no pickle."""

from __future__ import annotations

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from hubport.families.pytorch.colbert.reference import ColbertRequest, loading
from hubport.families.pytorch.colbert.reference.retriever import Retriever
from hubport.families.pytorch.colbert.reference.setup import hide, leaving_weights_on_disk
from hubport.families.pytorch.colbert.reference.trainers import Trainer
from hubport.reference.workers import devices, mapped
from hubport.reference.workers.edits import by_new_names
from hubport.reference.workers.kit import File, Output, RefusedError, serve
from hubport.reference.workers.vocabulary import Example, Vocabulary

SETTINGS = "config_sentence_transformers.json"
KEYS = {
    "query_maxlen": "query_length",
    "doc_maxlen": "document_length",
    "attend_to_mask_tokens": "attend_to_expansion_tokens",
    "query_token_id": "query_prefix",
    "doc_token_id": "document_prefix",
}
_FIXED = {
    "similarity": "cosine",
    "interaction": "colbert",
    "query_token": "[Q]",
    "doc_token": "[D]",
}
_MODULES = {"": "sentence_transformers.models.Transformer", "dense": "pylate.models.Dense.Dense"}
_LINEAR = {"bias": False, "activation_function": "torch.nn.modules.linear.Identity"}


class PyLateRequest(ColbertRequest):
    projection: File


def import_pylate() -> Any:
    """It imports `datasets`, which only training needs."""
    hide("kernels")
    import sentence_transformers  # noqa: F401 - first, since it would use that stand-in

    sys.modules.setdefault("datasets", mock.MagicMock())
    import pylate.models
    import pylate.scores

    return pylate


class PyLate(Retriever):
    def __init__(self, request: PyLateRequest) -> None:
        self._pylate = import_pylate()
        self.name, self.texts = f"PyLate {self._pylate.__version__}", request["texts"]
        state = by_new_names(loading.read_weights(Path(request["weights"])))
        with leaving_weights_on_disk():
            model = self._pylate.models.ColBERT(str(_stage(request, state)), device="cpu")
        self.model = mapped.compute_in(model, torch.float32).eval()
        self.backbone, self.tokenizer = model[0].auto_model, model.tokenizer
        self.has_pooler = any(name.startswith("pooler.") for name in state)
        missing = self.backbone.state_dict().keys() - state.keys()
        if used := sorted(name for name in missing if not name.startswith("pooler.")):
            raise RefusedError(f"PyLate would fill {used[0]} at random")

        own = {option: getattr(model, key) for option, key in KEYS.items()}
        own["mask_punctuation"] = bool(model.skiplist)
        options = loading.options_of(own, Trainer("PyLate", _FIXED), request["overridden"])
        for option, key in KEYS.items():  # the user may have set others
            setattr(model, key, options[option])
        self.skiplist = model.skiplist = model.skiplist if options["mask_punctuation"] else []
        self.options = {"dim": model[1].out_features, **options}
        if not model.do_query_expansion:
            self.options["do_query_expansion"] = False

    def tensorize(self, side: str, texts: list[str]) -> tuple[Any, Any, Any]:
        model, is_query = self.model, side == "query"
        prompt = model.prompts.get(model.default_prompt_name) or ""
        features = model.tokenize([prompt + text for text in texts], is_query=is_query)
        ids, attended = features["input_ids"], features["attention_mask"].bool()
        if not is_query:
            return ids, attended, model.skiplist_mask(ids, model.skiplist) & attended
        return ids, attended, torch.ones_like(attended) if model.do_query_expansion else attended

    def embed(self, side: str, texts: list[str]) -> Any:
        """`encode` returns only the scored vectors, which go back to their places."""
        vectors = self.model.encode(texts, is_query=side == "query", convert_to_tensor=True)
        _, _, scored = self.tensorize(side, texts)
        padded = torch.zeros(*scored.shape, self.options["dim"])
        padded[scored] = torch.cat(vectors).cpu()
        return padded

    def score(self, queries: Any, documents: Any, scored: dict[str, Any]) -> dict[str, Output]:
        """One pair at a time: its masks count a token that is left out as a score of 0."""
        score = self._pylate.scores.colbert_scores
        asked, found = (
            [vectors[kept][None] for vectors, kept in zip(batch, scored[side])]
            for side, batch in (("query", queries), ("document", documents))
        )
        table = [[float(score(query, document)) for document in found] for query in asked]
        return {"MaxSim": Output.of(torch.tensor(table))}

    def vocabulary(self) -> Vocabulary:
        """No tokenizer.json can tell the space before a special token from the end of a text."""
        vocabulary = super().vocabulary()
        for number, token in enumerate(vocabulary.added):
            name = self.tokenizer.convert_ids_to_tokens(token.id)
            if token.in_text and name.strip():
                text = token.in_text.text.replace(f" {name}", name)
                ids = self.tokenizer(text, add_special_tokens=False)["input_ids"]
                vocabulary.added[number] = replace(token, in_text=Example(text, ids))
        return vocabulary


def _stage(request: PyLateRequest, state: dict[str, Any]) -> Path:
    (folder := Path("checkpoint").absolute()).mkdir()
    (dense := folder / "dense").mkdir()
    loading.stage_tokenizer(folder, request)
    loading.stage_config(folder, request, state)
    loading.stage_weights(folder, state)
    projection = loading.read_weights(Path(request["projection"]))
    loading.stage_weights(dense, projection)
    outputs, inputs = projection["linear.weight"].shape
    modules = [{"name": str(n), "path": p, "type": t} for n, (p, t) in enumerate(_MODULES.items())]
    for path, content in {
        folder / SETTINGS: loading.read_json(Path(request["weights"]).with_name(SETTINGS)),
        folder / "modules.json": modules,
        dense / "config.json": {"in_features": inputs, "out_features": outputs, **_LINEAR},
    }.items():
        path.write_text(json.dumps(content), encoding="utf-8")
    return folder


if __name__ == "__main__":
    serve(devices.on_device(PyLate, maps_itself=True))
