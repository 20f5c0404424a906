"""A ColBERT folder in sentence-transformers against colbert-ai, from ids to the ranking."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import MultiVectorEncoder
from transformers import AutoTokenizer

from hubport.formats.tensor import Array
from hubport.parity import colbert_files, dtypes
from hubport.parity.colbert_tokens import SIDES, compare_tokenizer, compare_tokens, texts_of
from hubport.parity.converted import quiet_transformers
from hubport.parity.embeddings import compare_embeddings
from hubport.parity.findings import Findings
from hubport.parity.outputs import RELATIVE_TOLERANCE, compare_output
from hubport.parity.report import Check, Report, failing_as
from hubport.parity.settings import compare_settings
from hubport.parity.target import Target
from hubport.reference.workers import devices
from hubport.reference.workers.devices import Device
from hubport.reference.workers.recording import Batch, Recording, as_array
from hubport.scratch import scratch_folder

TEXTS_PER_BATCH = 7
"""They are sorted by length, so that half of them are padded to much less than the longest."""
TEXTS_AFTER_RELOAD = 2
_AS_DATA: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


def compare_colbert(
    folder: Path,
    target: Target,
    original: Callable[[], Recording],
    device: Device | None = None,
) -> Report:
    """Judge `folder`. It is loaded before `original` is called, so that both can work at once."""
    device = device or Device()
    findings, converted = Findings(), None
    with quiet_transformers(), _quiet_sentence_transformers():
        with failing_as("weights", findings.checks, folder):
            converted = _Converted(folder, target)
            with suppress(Exception):  # only to be ready; a failure shows in its own check
                _ = converted.tokenizer
        recording = original()
        if converted is not None:
            for name, stage in converted.stages(recording, findings):
                run = partial(device.run, converted.model, partial(stage, recording))
                findings.add_stage(name, run, folder)
    return findings.report(recording, device.name)


class _Converted:
    def __init__(self, folder: Path, target: Target) -> None:
        self.folder = folder
        self.target = target
        self.as_loaded = _load(folder)
        """In the dtype that its config names, as a user gets it."""
        is_exact = self.as_loaded.dtype == torch.float32
        self.model = self.as_loaded if is_exact else _load(folder, dtype=torch.float32)
        self.vectors: dict[str, list[Any]] = {}
        """By side, those of each text that the original embedded."""

    @cached_property
    def tokenizer(self) -> Any:
        """As colbert-ai loads it. sentence-transformers changes the length of its own."""
        return AutoTokenizer.from_pretrained(self.folder, **_AS_DATA)

    def stages(
        self, recording: Recording, so_far: Findings
    ) -> Iterator[tuple[str, Callable[[Recording], Findings]]]:
        files = (self.model, self.folder)
        for side in SIDES:
            yield f"{side} ids", partial(compare_tokens, self.model, side)
        yield "outputs", self._compare_outputs
        yield colbert_files.COLBERT_FILES, partial(colbert_files.compare_colbert_files, *files)
        if recording.format_version == 1:
            return
        yield colbert_files.PYLATE_FILES, partial(colbert_files.compare_pylate_files, *files)
        yield "vocabulary", lambda recording: compare_tokenizer(self.tokenizer, recording)
        yield "backbone", self._compare_backbone
        # A model that is wrong already would only fail these for the same cause.
        if so_far.passed:
            yield dtypes.NAME, self._compare_own_dtype
        if so_far.passed:
            yield "save and reload", self._compare_reloaded

    def _compare_outputs(self, recording: Recording) -> Findings:
        """A recording may hold only some rows of an output, so each is computed whole, then cut."""
        findings = Findings()
        for side in SIDES:
            batch, name = _embedded_batch(side, recording), f"{side}_embeddings"
            self.vectors[side] = _embed_all(self.model, side, recording)
            output, scored = batch.outputs[name], batch.inputs[f"{side}_scored"].ravel()
            table = np.zeros((len(scored), output.shape[-1]), np.float32)
            table[scored] = _joined(self.vectors[side])
            findings.checks.append(compare_output(name, [output.cut(table[output.rows])], [output]))
            findings.coverage |= Counter(positions=output.shape[1])
        findings.checks += self._check_scores(recording)
        return findings

    def _check_scores(self, recording: Recording) -> Iterator[Check]:
        queries, documents = self.vectors["query"], self.vectors["document"]
        maxsim = as_array(self.model.similarity(queries, documents))
        [output] = recording.outputs("MaxSim")
        yield compare_output("MaxSim", [ours := output.cut(maxsim[output.rows])], [output])
        yield _check_ranking(ours, output.values)
        for output in recording.outputs("L2 score"):
            # Between vectors of length 1, the squared distance is 2 less twice their product.
            l2 = 2 * (maxsim - np.array([[len(query)] for query in queries], np.float32))
            yield compare_output("L2 score", [output.cut(l2[output.rows])], [output])

    def _compare_backbone(self, recording: Recording) -> Findings:
        backbone = self.model[0].auto_model
        findings = compare_embeddings(backbone, recording.embeddings)
        overridden = self.target.overridden
        findings += compare_settings("config", backbone.config, recording.config, overridden)
        for batch in (each for each in recording.batches if "pooler_output" in each.outputs):
            inputs = {name: devices.tensor(each, backbone) for name, each in batch.inputs.items()}
            with torch.no_grad():
                pooled = as_array(backbone(**inputs).pooler_output)
            output = batch.outputs["pooler_output"]
            ours = output.cut(pooled[output.rows])
            findings.checks.append(compare_output("pooler_output", [ours], [output]))
        return findings

    def _compare_own_dtype(self, recording: Recording) -> Findings:
        """Half precision cannot meet the tolerance. It only has to be wanted and stay finite."""
        if self.as_loaded is self.model:
            return Findings()
        dtype = str(self.as_loaded.dtype).removeprefix("torch.")
        is_narrow = self.as_loaded.dtype.itemsize < torch.float32.itemsize
        if is_narrow and dtype != self.target.dtype:
            return _failed(
                dtypes.NAME, f"the folder loads as {dtype}, which --dtype did not ask for"
            )
        as_loaded = self.as_loaded.to(self.model.device)
        ours = _joined([each for side in SIDES for each in _embed_all(as_loaded, side, recording)])
        if not np.isfinite(ours).all():
            wider = "use --dtype bfloat16, or none" if dtype == "float16" else "use no --dtype"
            return _failed(dtypes.NAME, f"as {dtype}, the embeddings hold NaN or infinity; {wider}")
        drift = np.abs(ours - _joined([*self.vectors["query"], *self.vectors["document"]])).max()
        moves = f"computing in {dtype} moves the embeddings, of length 1, by up to {drift:.1e}"
        findings = Findings([Check(name=dtypes.NAME, passed=True, detail=moves)])
        if drift > dtypes.LARGE_DRIFT:
            findings.warnings.append(
                f"The model loads as {dtype}, and {moves}. "
                'Load it with model_kwargs={"dtype": torch.float32}.'
            )
        return findings

    def _compare_reloaded(self, recording: Recording) -> Findings:
        """sentence-transformers saves in a layout of its own, as after fine-tuning."""
        name, checks = "save and reload", []
        with scratch_folder("hubport-reload-") as scratch:
            self.model.save_pretrained(str(scratch), create_model_card=False)
            reloaded = _load(scratch)
            for side in SIDES:
                checks += compare_tokens(reloaded, side, recording).checks
                texts = texts_of(_embedded_batch(side, recording), recording)[:TEXTS_AFTER_RELOAD]
                ours, before = _embed(reloaded, side, texts), self.vectors[side][: len(texts)]
                checks.append(
                    compare_output(f"{side}_embeddings", [_joined(ours)], [_joined(before)])
                )
        if failure := next((check for check in checks if not check.passed), None):
            return _failed(name, f"{failure.name}: {failure.finding}")
        return Findings([Check(name=name, passed=True, detail="the same ids and embeddings")])


@contextmanager
def _quiet_sentence_transformers() -> Iterator[None]:
    """It would warn of the default prompt, and of the texts that are too long on purpose."""
    logger = logging.getLogger("sentence_transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _load(folder: Path, **options: Any) -> Any:
    options["use_safetensors"] = True
    return MultiVectorEncoder(str(folder), device="cpu", model_kwargs=options, **_AS_DATA)


def _embedded_batch(side: str, recording: Recording) -> Batch:
    [batch] = (each for each in recording.batches if f"{side}_embeddings" in each.outputs)
    return batch


def _embed_all(model: Any, side: str, recording: Recording) -> list[Any]:
    """The last text is too long on purpose. It runs alone, or all would be padded to its length."""
    *short, too_long = texts_of(_embedded_batch(side, recording), recording)
    return [*_embed(model, side, short), *_embed(model, side, [too_long])]


def _embed(model: Any, side: str, texts: list[str]) -> list[Any]:
    encode = model.encode_query if side == "query" else model.encode_document
    return list(encode(texts, batch_size=TEXTS_PER_BATCH, show_progress_bar=False))


def _joined(vectors: list[Any]) -> Array:
    return np.concatenate([as_array(each.float()) for each in vectors])


def _check_ranking(ours: Array, theirs: Array) -> Check:
    """Documents that the original scores within the tolerance of each other may swap."""
    tie = RELATIVE_TOLERANCE * max(1.0, float(np.abs(theirs).max()))
    decided = theirs[:, :, None] - theirs[:, None, :] > 2 * tie
    swapped = decided & (ours[:, :, None] <= ours[:, None, :])
    detail = f"{decided.sum() - swapped.sum()} of {decided.sum()} pairs of documents in order"
    return Check(name="ranking", passed=not swapped.any(), detail=detail)


def _failed(name: str, detail: str) -> Findings:
    return Findings([Check(name=name, passed=False, detail=detail)])
