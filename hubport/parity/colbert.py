"""A ColBERT folder in sentence-transformers against colbert-ai, from ids to the ranking."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from sentence_transformers import MultiVectorEncoder
from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask

from hubport.formats.tensor import Array
from hubport.parity.converted import quiet_transformers
from hubport.parity.outputs import compare_output
from hubport.parity.probes import TEXTS
from hubport.parity.report import Check, Report, failing_as
from hubport.reference.workers.colbert_texts import short_texts
from hubport.reference.workers.devices import CPU, Device
from hubport.reference.workers.precision import full_precision
from hubport.reference.workers.recording import Batch, Recording, as_array

SIDES = ("query", "document")
TEXT_SHOWN = 40
TEXTS_PER_BATCH = 7
"""They are sorted by length, so that half of them are padded to much less than the longest."""
_ASPECTS = {"ids": "the ids", "attended": "the attention mask", "scored": "the skipped tokens"}

Embedded = dict[tuple[str, ...], list[Any]]
"""The vectors of some texts, by the side and those texts."""


def compare_colbert(
    folder: Path, original: Callable[[], Recording], device: Device | None = None
) -> Report:
    """Judge `folder`. It gets to work before `original` is called, so that both work at once."""
    device = device or Device()
    checks: list[Check] = []
    with quiet_transformers():
        model = None
        with failing_as("weights", checks, folder):
            model = MultiVectorEncoder(
                str(folder),
                device="cpu",
                local_files_only=True,
                trust_remote_code=False,
                model_kwargs={"dtype": torch.float32, "use_safetensors": True},
            )
        ahead = _embedded_ahead(model, device) if model is not None else {}
        recording = original()
        if model is not None:
            for side in SIDES:
                with failing_as(f"{side} ids", checks, folder):
                    checks.append(_check_tokens(model, side, recording))
            with failing_as("outputs", checks, folder):
                checks += device.run(model, lambda: list(_check_outputs(model, recording, ahead)))
            with failing_as("colbert-ai's files", checks, folder):
                checks.append(_check_colbert_files(model, folder))
    return Report.of(recording, device.name, checks)


def _embedded_ahead(model: Any, device: Device) -> Embedded:
    """The texts that the original is expected to choose. Its recording has the last word."""
    if device.name != CPU:  # a GPU is quick, and all that it computed may have to be dropped
        return {}
    expected = {side: short_texts(TEXTS, side) for side in SIDES}
    with suppress(Exception), full_precision():  # what fails here fails again in its own check
        return {(side, *texts): _embed(model, side, texts) for side, texts in expected.items()}
    return {}


def _check_tokens(model: Any, side: str, recording: Recording) -> Check:
    """Markers, mask expansion, truncation and skipped punctuation all show here."""
    name, count = f"{side} ids", 0
    for batch in (each for each in recording.batches if f"{side}_ids" in each.inputs):
        texts = _texts(batch, recording)
        ours = _tokenize(model, side, texts)
        for aspect, title in _ASPECTS.items():
            if fault := _difference(ours[aspect], batch.inputs[f"{side}_{aspect}"], texts):
                return Check(name=name, passed=False, detail=f"{title} {fault}")
        count += len(texts)
    return Check(name=name, passed=count > 0, detail=f"{count} texts, equal")


def _tokenize(model: Any, side: str, texts: list[str]) -> dict[str, Array]:
    features = model.preprocess(texts, prompt=model.prompts.get(side), task=side)
    [masking] = (module for module in model if isinstance(module, MultiVectorMask))
    return {
        "ids": features["input_ids"].numpy(),
        "attended": features["attention_mask"].bool().numpy(),
        "scored": masking(dict(features), task=side)["attention_mask"].numpy(),
    }


def _difference(ours: Array, theirs: Array, texts: list[str]) -> str | None:
    if ours.shape != theirs.shape:
        return f"run to {ours.shape[1]} positions; the original's to {theirs.shape[1]}"
    for row, at in np.argwhere(ours != theirs)[:1]:
        return (
            f"of {texts[row][:TEXT_SHOWN]!r}: position {at} has {ours[row, at]}; "
            f"the original has {theirs[row, at]}"
        )
    return None


def _check_outputs(model: Any, recording: Recording, ahead: Embedded) -> Iterator[Check]:
    """A recording may hold only some rows of an output, so each is computed whole and then cut."""
    vectors = {}
    for side in SIDES:
        name = f"{side}_embeddings"
        [batch] = (each for each in recording.batches if name in each.outputs)
        # The last text is too long on purpose. It runs alone, or all would be padded to its length.
        *short, too_long = _texts(batch, recording)
        embedded = ahead.get((side, *short)) or _embed(model, side, short)
        vectors[side] = [*embedded, *_embed(model, side, [too_long])]
        output, scored = batch.outputs[name], batch.inputs[f"{side}_scored"].ravel()
        table = np.zeros((len(scored), output.shape[-1]), np.float32)
        table[scored] = np.concatenate([as_array(each) for each in vectors[side]])
        yield compare_output(name, [output.cut(table[output.rows])], [output.values])

    [output] = (each.outputs["MaxSim"] for each in recording.batches if "MaxSim" in each.outputs)
    scores = as_array(model.similarity(vectors["query"], vectors["document"]))[output.rows]
    scores = output.cut(scores)
    yield (maxsim := compare_output("MaxSim", [scores], [output.values]))
    yield _check_ranking(scores, output.values, tie=maxsim.tolerance or 0.0)


def _embed(model: Any, side: str, texts: list[str]) -> list[Any]:
    encode = model.encode_query if side == "query" else model.encode_document
    return list(encode(texts, batch_size=TEXTS_PER_BATCH, show_progress_bar=False))


def _check_ranking(ours: Array, theirs: Array, *, tie: float) -> Check:
    """Documents that the original scores within the tolerance of each other may swap."""
    decided = theirs[:, :, None] - theirs[:, None, :] > 2 * tie
    swapped = decided & (ours[:, :, None] <= ours[:, None, :])
    detail = f"{decided.sum() - swapped.sum()} of {decided.sum()} pairs of documents in order"
    return Check(name="ranking", passed=not swapped.any(), detail=detail)


def _check_colbert_files(model: Any, folder: Path) -> Check:
    """colbert-ai reads the projection and the settings elsewhere. They must say what was proved."""
    transformer, dense, masking = model[0], model[1], model[2]
    stored = json.loads((folder / "artifact.metadata").read_bytes())
    with safe_open(folder / "model.safetensors", "pt") as weights:
        projection = weights.get_tensor("linear.weight").float()
    token_id = model.tokenizer.convert_tokens_to_ids
    agrees = {
        "linear.weight": torch.equal(projection, dense.linear.weight.cpu()),
        "dim": stored["dim"] == len(projection),
        "query_maxlen": stored["query_maxlen"] == transformer.query_expansion["length"],
        "doc_maxlen": stored["doc_maxlen"] == transformer.document_length,
        "attend_to_mask_tokens": stored["attend_to_mask_tokens"]
        == transformer.query_expansion["attend"],
        "mask_punctuation": stored["mask_punctuation"] == bool(masking.skiplist_words),
        "query_token_id": token_id(stored["query_token_id"]) == token_id(model.prompts["query"]),
        "doc_token_id": token_id(stored["doc_token_id"]) == token_id(model.prompts["document"]),
    }
    wrong = ", ".join(key for key, is_same in agrees.items() if not is_same)
    detail = f"differ in {wrong}" if wrong else "the same projection and settings"
    return Check(name="colbert-ai's files", passed=not wrong, detail=detail)


def _texts(batch: Batch, recording: Recording) -> list[str]:
    return [recording.probes[index].text[0] for index in batch.probes]
