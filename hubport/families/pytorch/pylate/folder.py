"""PyLate's files: the backbone, the projection in a folder of its own, and the settings."""

import json
import string
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hubport.families.pytorch.colbert.checkpoint import PROJECTION, ColbertCheckpoint, leave_out
from hubport.families.pytorch.colbert.trainers import EXPANDS, OPTIONS, Trainer
from hubport.sdk import Draft, SourceError, Tensor, read_json, read_text
from hubport.sdk.pytorch import TorchCheckpoint, read_weights

SETTINGS = "config_sentence_transformers.json"
KEYS = {
    "query_maxlen": "query_length",
    "doc_maxlen": "document_length",
    "attend_to_mask_tokens": "attend_to_expansion_tokens",
    "query_token_id": "query_prefix",
    "doc_token_id": "document_prefix",
}
"""PyLate's name for each of colbert-ai's options."""
TRAINER = Trainer(
    "PyLate",
    {**OPTIONS, "doc_maxlen": 180, "query_token_id": "[Q] ", "doc_token_id": "[D] "},
    flags=KEYS,
    uses_placeholder=False,
)
AS_IT_IS = "PyLate loads the folder as it is; --task feature-extraction converts the encoder alone"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


def is_pylate(checkpoint: TorchCheckpoint) -> bool:
    """A folder with the projection among the weights is hubport's, or colbert-ai's own."""
    path = checkpoint.path.with_name(SETTINGS)
    if not (checkpoint.is_folder and path.is_file()) or PROJECTION in checkpoint.tensors:
        return False
    settings = read_json(path)
    is_marked = settings.get("model_type") == "ColBERT" or "query_prefix" in settings
    return is_marked and path.with_name("modules.json").is_file()


@dataclass(frozen=True)
class PyLateFolder:
    saved: TorchCheckpoint
    settings: Mapping[str, Any]
    projection_file: Path
    projection: Mapping[str, Tensor]

    @classmethod
    def read(cls, saved: TorchCheckpoint, draft: Draft) -> Self:
        settings = read_json(draft.depend_on(saved.path.with_name(SETTINGS)))
        known = {*KEYS.values(), EXPANDS, "model_type", "similarity_fn_name", "skiplist_words"}
        leave_out(draft, settings, but=known | {"prompts", "default_prompt_name"})
        dense = _dense_folder(draft.depend_on(saved.path.with_name("modules.json")))
        _refuse_further_steps(saved.path.parent, dense, draft)
        file = next(filter(Path.is_file, map(dense.joinpath, _WEIGHTS)), None)
        if file is None:
            raise SourceError(f"the projection is missing: {dense.name} holds no {_WEIGHTS[0]}")
        return cls(saved, settings, file, read_weights(file, draft))

    def as_colbert(self, scope: str) -> ColbertCheckpoint:
        """As colbert-ai would have saved it, with the backbone under `scope`."""
        tensors = {f"{scope}.{name}": tensor for name, tensor in self.saved.tensors.items()}
        stored = {option: self.settings.get(key) for option, key in KEYS.items()}
        stored["mask_punctuation"] = bool(self.skiplist)
        if self.settings.get(EXPANDS) is False:
            stored["attend_to_mask_tokens"] = False
        return ColbertCheckpoint(2, self.saved.path, {**tensors, **self.projection}, stored, ())

    @property
    def skiplist(self) -> list[str]:
        words = self.settings.get("skiplist_words")
        if words is None:
            return list(string.punctuation)
        if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
            raise SourceError(f"skiplist_words in {SETTINGS} is no list of words")
        return words

    @property
    def prompt(self) -> str:
        """Unasked, PyLate applies only the default one, and sentence-transformers a side's."""
        prompts, name = self.settings.get("prompts") or {}, self.settings.get("default_prompt_name")
        if not isinstance(prompts, dict):
            raise SourceError(f"prompts in {SETTINGS} holds no names and texts")
        default = prompts.get(str(name)) or ""
        if any((prompts.get(side) or default) != default for side in ("query", "document")):
            raise SourceError(
                "it has prompts that PyLate applies only when asked, so two outputs are right",
                hint=AS_IT_IS,
            )
        return str(default)


def _dense_folder(listing: Path) -> Path:
    try:
        match json.loads(read_text(listing)):
            case [{"path": ""}, {"path": str(name), "type": str(kind)}] if kind.endswith(".Dense"):
                if name and Path(name).name == name.strip("."):
                    return listing.with_name(name)
    except ValueError as error:
        raise SourceError(f"{listing.name} is no valid JSON: {error}") from error
    raise SourceError(
        f"{listing.name} lists more than an encoder and one projection", hint=AS_IT_IS
    )


def _refuse_further_steps(folder: Path, dense: Path, draft: Draft) -> None:
    """The other libraries multiply by one matrix, and leave a text's case to the tokenizer."""
    layer, encoder = dense / "config.json", folder / "sentence_bert_config.json"
    options = read_json(draft.depend_on(layer))
    lowers = encoder.is_file() and read_json(draft.depend_on(encoder)).get("do_lower_case")
    draft.refusals.add_inexpressible(
        "the layout of ColBERT",
        (options.get("bias", True), "a projection with a bias"),
        (options.get("use_residual"), "a projection with use_residual"),
        (not str(options.get("activation_function")).endswith(".Identity"), "an activation"),
        (lowers, f"do_lower_case in {encoder.name}"),
        hint=AS_IT_IS,
    )
    draft.refusals.raise_if_any()
