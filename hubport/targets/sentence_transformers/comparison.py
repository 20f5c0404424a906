"""A ColBERT folder in sentence-transformers against colbert-ai, from ids to the ranking."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import torch
from sentence_transformers import MultiVectorEncoder

from hubport.formats.tensor import Array
from hubport.parity import dtypes, memory, own_inputs, saving
from hubport.parity.embeddings import compare_embeddings
from hubport.parity.findings import Findings
from hubport.parity.judge import Stages, judge
from hubport.parity.no_code import AS_DATA
from hubport.parity.outputs import RELATIVE_TOLERANCE, compare_output
from hubport.parity.report import Check, Example
from hubport.parity.settings import compare_settings
from hubport.parity.target import Target
from hubport.recipe import Recipe
from hubport.reference.workers import devices, mapped
from hubport.reference.workers.devices import Device
from hubport.reference.workers.private import keeping_stored_dtypes
from hubport.reference.workers.recording import Batch, Output, Recording, as_array
from hubport.targets.library import Compare
from hubport.targets.sentence_transformers import colbert_files, colbert_tokens

TEXTS_PER_BATCH = 7
"""They are sorted by length, so that half of them are padded to much less than the longest."""
TEXTS_AFTER_RELOAD = 2
RANKS_SHOWN, DOCUMENT_SHOWN = 3, 40


class _Colbert:
    def __init__(self, folder: Path, target: Target) -> None:
        self.folder, self.target = folder, target
        self.is_mapped = memory.is_too_large(folder)
        load = partial(_load, folder, is_mapped=self.is_mapped)
        self.as_loaded = load()
        """In the dtype that its config names, as a user gets it."""
        is_exact = self.as_loaded.dtype == torch.float32
        self.model = self.as_loaded if is_exact else load(dtype=torch.float32)
        self.vectors: dict[str, list[Any]] = {}
        """By side, those of each text that the original embedded."""

    def check_loading(self) -> Findings:
        return Findings()

    def on(self, device: Device, compute: Callable[[], Findings]) -> Findings:
        return device.run(self.model, compute)

    def compare_outputs(self, recording: Recording) -> Findings:
        findings = Findings()
        for side in colbert_tokens.SIDES:
            batch, name = _embedded_batch(side, recording), f"{side}_embeddings"
            self.vectors[side] = _embed_all(self.model, side, recording)
            output, scored = batch.outputs[name], batch.inputs[f"{side}_scored"].ravel()
            table = np.zeros((len(scored), output.shape[-1]), np.float32)
            table[scored] = _joined(self.vectors[side])
            findings.checks.append(_check(name, table, output))
            findings.coverage |= Counter(positions=output.shape[1])
        findings.checks += self._check_scores(recording)
        return findings

    def _check_scores(self, recording: Recording) -> Iterator[Check]:
        queries, documents = self.vectors["query"], self.vectors["document"]
        maxsim = as_array(self.model.similarity(queries, documents))
        [output] = recording.outputs("MaxSim")
        yield _check("MaxSim", maxsim, output)
        yield _check_ranking(output.cut(maxsim[output.rows]), output.values)
        for output in recording.outputs("L2 score"):
            # Between vectors of length 1, the squared distance is 2 less twice their product.
            l2 = 2 * (maxsim - np.array([[len(query)] for query in queries], np.float32))
            yield _check("L2 score", l2, output)

    def compare_trial(self, _: str, trial: Recording) -> Findings:
        """Also gives the best documents for each of the user's queries."""
        findings, texts = Findings(), {}
        for side in colbert_tokens.SIDES:
            findings += colbert_tokens.compare_tokens(self.model, side, trial).about("tokenizer")
            texts[side] = colbert_tokens.texts_of(_embedded_batch(side, trial), trial)[:-1]
        findings += self.compare_outputs(trial).about("weights")
        ours = as_array(self.model.similarity(self.vectors["query"], self.vectors["document"]))

        def best(scores: Array) -> str:
            order = np.argsort(-scores[:-1], kind="stable")[:RANKS_SHOWN]
            return " > ".join(shorten(texts["document"][n], DOCUMENT_SHOWN) for n in order)

        [theirs] = trial.outputs("MaxSim")
        for query, one, other in zip(texts["query"], ours, theirs.values, strict=False):
            agrees = _check_ranking(one[None], other[None]).passed
            example = Example(input=query, original=best(other), converted=best(one), agrees=agrees)
            findings.own_inputs.append(example)
        return findings

    def compare_backbone(self, recording: Recording) -> Findings:
        backbone = self.model[0].auto_model
        findings = compare_embeddings(backbone, recording.embeddings)
        overridden = self.target.overridden
        settings = compare_settings("config", backbone.config, recording.config, overridden)
        findings += settings.about("config")
        for batch in (each for each in recording.batches if "pooler_output" in each.outputs):
            inputs = {name: devices.tensor(each, backbone) for name, each in batch.inputs.items()}
            with torch.no_grad():
                pooled = as_array(backbone(**inputs).pooler_output)
            findings.checks.append(_check("pooler_output", pooled, batch.outputs["pooler_output"]))
        return findings

    def compare_own_dtype(self, recording: Recording) -> Findings:
        def outputs() -> Iterator[tuple[str, Array, Array]]:
            as_loaded = self.as_loaded.to("cpu" if self.is_mapped else self.model.device)
            for side in colbert_tokens.SIDES:
                ours = _joined(_embed_all(as_loaded, side, recording))
                yield "the embeddings hold", ours, _joined(self.vectors[side])

        moved = "the embeddings, of length 1, by up to {:.1e}"
        remedy = 'model_kwargs={"dtype": torch.float32}'
        return dtypes.compare_own_dtype(self.as_loaded.dtype, self.target, outputs(), moved, remedy)

    def compare_reloaded(self, recording: Recording) -> Findings:
        compare = partial(self._compare_saved, recording)
        return saving.with_room_to_save(self.model, self.folder, compare, is_mapped=self.is_mapped)

    def _compare_saved(self, recording: Recording, folder: Path, is_mapped: bool) -> Findings:
        """sentence-transformers saves in a layout of its own, as after fine-tuning."""
        if lack := saving.lack_of_room(self.model, folder):
            return lack
        self.model.save_pretrained(str(folder), create_model_card=False)
        reloaded, checks = _load(folder, is_mapped=is_mapped), []
        for side in colbert_tokens.SIDES:
            checks += colbert_tokens.compare_tokens(reloaded, side, recording).checks
            batch = _embedded_batch(side, recording)
            texts = colbert_tokens.texts_of(batch, recording)[:TEXTS_AFTER_RELOAD]
            ours, before = _embed(reloaded, side, texts), self.vectors[side][: len(texts)]
            checks.append(compare_output(f"{side}_embeddings", [_joined(ours)], [_joined(before)]))
        if failure := next((check for check in checks if not check.passed), None):
            return Findings.of(saving.NAME, False, f"{failure.name}: {failure.finding}")
        return Findings.of(saving.NAME, True, "the same ids and embeddings")


def _stages(_: _Colbert, recording: Recording, so_far: Findings) -> Stages[_Colbert]:
    tokens, files = colbert_tokens, colbert_files
    yield "query ids", "tokenizer", lambda c, r: tokens.compare_tokens(c.model, "query", r)
    yield "document ids", "tokenizer", lambda c, r: tokens.compare_tokens(c.model, "document", r)
    yield "outputs", "weights", _Colbert.compare_outputs
    yield files.COLBERT, "config", lambda c, r: files.compare_colbert(c.model, c.folder, r)
    if recording.format_version == 1:
        return
    yield files.PYLATE, "config", lambda c, r: files.compare_pylate(c.model, c.folder, r)
    yield "vocabulary", "tokenizer", lambda c, r: tokens.compare_tokenizer(c.folder, r)
    yield "backbone", "weights", _Colbert.compare_backbone
    # A model that is wrong already would only fail these for the same cause.
    if so_far.passed:
        yield dtypes.NAME, "config", _Colbert.compare_own_dtype
    if so_far.passed:
        yield saving.NAME, "config", _Colbert.compare_reloaded
    if recording.trials:
        yield own_inputs.NAME, "weights", partial(own_inputs.compare_trials, _Colbert.compare_trial)


compare = partial(judge, _Colbert, _stages)


def comparison_for(_: Recipe, **options: Any) -> Compare:
    return partial(compare, **options)


def _load(folder: Path, *, is_mapped: bool, **options: Any) -> Any:
    options["use_safetensors"] = True
    load = partial(MultiVectorEncoder, str(folder), device="cpu", model_kwargs=options, **AS_DATA)
    if not is_mapped:
        return load()
    with keeping_stored_dtypes(), mapped.ignoring_casts():
        model = load()
    if (dtype := model[0].auto_model.config.dtype) == torch.float32:
        mapped.Stream(model, memory.new_spill())
    return model.to(dtype)


def _embedded_batch(side: str, recording: Recording) -> Batch:
    [batch] = (each for each in recording.batches if f"{side}_embeddings" in each.outputs)
    return batch


def _embed_all(model: Any, side: str, recording: Recording) -> list[Any]:
    """The last text is too long on purpose. It runs alone, or all would be padded to its length."""
    *short, too_long = colbert_tokens.texts_of(_embedded_batch(side, recording), recording)
    return [*_embed(model, side, short), *_embed(model, side, [too_long])]


def _embed(model: Any, side: str, texts: list[str]) -> list[Any]:
    encode = model.encode_query if side == "query" else model.encode_document
    return list(encode(texts, batch_size=TEXTS_PER_BATCH, show_progress_bar=False))


def _joined(vectors: list[Any]) -> Array:
    return np.concatenate([as_array(each.float()) for each in vectors])


def _check(name: str, whole: Array, output: Output) -> Check:
    """A recording may hold only some rows and columns of an output."""
    return compare_output(name, [output.cut(whole[output.rows])], [output])


def _check_ranking(ours: Array, theirs: Array) -> Check:
    """Documents that the original scores within the tolerance of each other may swap."""
    tie = RELATIVE_TOLERANCE * max(1.0, float(np.abs(theirs).max()))
    decided = theirs[:, :, None] - theirs[:, None, :] > 2 * tie
    swapped = decided & (ours[:, :, None] <= ours[:, None, :])
    detail = f"{decided.sum() - swapped.sum()} of {decided.sum()} pairs of documents in order"
    return Check(name="ranking", passed=not swapped.any(), detail=detail)
