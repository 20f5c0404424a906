"""What a ColBERT folder tells colbert-ai and PyLate, neither of which runs here.

They read settings and a copy of the projection that sentence-transformers does not. Those must say
what was proved through sentence-transformers.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from hubport.parity.findings import Findings
from hubport.reference.workers.recording import Recording
from hubport.targets.sentence_transformers.colbert_tokens import SIDES, marker_id

COLBERT, PYLATE = "colbert-ai's files", "PyLate's files"
_METADATA_KEYS = (
    *("dim", "query_maxlen", "doc_maxlen", "mask_punctuation", "attend_to_mask_tokens"),
    *("query_token_id", "doc_token_id", "query_token", "doc_token", "marker_placeholder"),
    *("similarity", "interaction", "model_name"),
)
_MARKERS = {"query": "query_token_id", "document": "doc_token_id"}


def compare_colbert(model: Any, folder: Path, recording: Recording) -> Findings:
    transformer, dense, masking = model[0], model[1], model[2]
    stored = json.loads((folder / "artifact.metadata").read_bytes())
    with safe_open(folder / "model.safetensors", "pt") as weights:
        projection = weights.get_tensor("linear.weight").float()
    token_id = model.tokenizer.convert_tokens_to_ids
    queries = transformer.query_expansion or {"length": transformer.query_length, "attend": False}
    agrees = {
        "linear.weight": torch.equal(projection, dense.linear.weight.cpu()),
        "dim": stored["dim"] == len(projection),
        "query_maxlen": stored["query_maxlen"] == queries["length"],
        "doc_maxlen": stored["doc_maxlen"] == transformer.document_length,
        "attend_to_mask_tokens": stored["attend_to_mask_tokens"] == queries["attend"],
        "mask_punctuation": stored["mask_punctuation"] == bool(masking.skiplist_words),
    }
    for side, key in _MARKERS.items():
        agrees[key] = token_id(stored[key]) == marker_id(side, recording)
    if recording.format_version > 1:
        # Any other key would be one more setting of colbert-ai's, such as `pool_factor`.
        own = {key: recording.config.get(key) for key in _METADATA_KEYS}
        for key in sorted({*stored, *own}):
            agrees[key] = agrees.get(key, True) and stored.get(key) == own.get(key)
        agrees |= _for_transformers_4(folder)
    return _findings(COLBERT, agrees, "the same projection and settings")


def compare_pylate(model: Any, folder: Path, recording: Recording) -> Findings:
    """sentence-transformers forgives these: it has fallbacks, and reads a marker as text."""
    stored = json.loads((folder / "config_sentence_transformers.json").read_bytes())
    own, token_id = recording.config, model.tokenizer.convert_tokens_to_ids
    [skiplist] = (
        each.inputs["skiplist"] for each in recording.batches if "skiplist" in each.inputs
    )
    expected = {
        "model_type": "ColBERT",
        "similarity_fn_name": "MaxSim",
        "do_query_expansion": own.get("do_query_expansion", True),
        "query_length": own["query_maxlen"],
        "document_length": own["doc_maxlen"],
        "attend_to_expansion_tokens": own["attend_to_mask_tokens"],
    }
    agrees = {key: stored.get(key) == value for key, value in expected.items()}
    skipped = stored.get("skiplist_words")
    agrees["skiplist_words"] = skipped is not None and {*token_id(skipped)} == {*skiplist.tolist()}

    # PyLate inserts the prefix as one token, and then applies the default prompt to either side.
    prompt = stored.get("prompts", {}).get(stored.get("default_prompt_name"), "")
    for side in SIDES:
        prefix = stored.get(f"{side}_prefix") or ""
        marker = model.tokenizer.convert_ids_to_tokens(marker_id(side, recording))
        agrees[f"{side}_prefix"] = prefix == marker
        agrees[f"the {side} prompt"] = prefix + prompt == model.prompts[side]
    # These two are of sentence_bert_config.json.
    agrees["max_seq_length"] = model.max_seq_length == own["doc_maxlen"]
    agrees["do_lower_case"] = not model[0].do_lower_case
    return _findings(PYLATE, agrees, "the same markers, lengths, skiplist and similarity")


def _for_transformers_4(folder: Path) -> dict[str, bool]:
    """The other libraries run on it, and it reads keys that transformers 5 passes over."""
    config = json.loads((folder / "config.json").read_bytes())
    return {
        "architectures": config.get("architectures") == ["HF_ColBERT"],
        "position_embedding_type": config.get("position_embedding_type", "absolute") == "absolute",
    }


def _findings(name: str, agrees: Mapping[str, bool], if_all_do: str) -> Findings:
    wrong = ", ".join(key for key, is_same in agrees.items() if not is_same)
    return Findings.of(name, not wrong, f"differ in {wrong}" if wrong else if_all_do)
