"""The original's searches, repeated by `generate` with the folder's own generation config."""

import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.generation_v1 import compare_generations
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.report import Check
from hubport.parity.token_ids import IDS_SHOWN, TEXT_SHOWN, first_difference
from hubport.reference.workers import devices
from hubport.reference.workers.recording import Recording
from hubport.reference.workers.searches import Search


def compare_generation(model: ConvertedModel, recording: Recording) -> Findings:
    findings = compare_generations(model, recording)
    for search in recording.searches:
        if findings.passed:
            findings += Replay(model, recording, search).compare()
    return findings


@dataclass(frozen=True)
class Replay:
    model: ConvertedModel
    recording: Recording
    search: Search

    def compare(self) -> Findings:
        originals, name = self.search.ids, self.search.name
        ties, fault = 0, ""
        generated = self._generate_all()
        differing = [row for row, ids in enumerate(generated) if ids != originals[row]]
        for row in differing:
            if not self._is_tie(row, generated[row]):
                fault = f"; the first to differ is {self._difference(row, generated[row])}"
                break
            ties += 1
        total, tokens = len(originals), sum(map(len, originals))
        detail = f"{total - len(differing)} of {total} outputs equal, of {tokens} tokens in all"
        return Findings(
            [Check(name=name, passed=not fault, detail=detail + fault)],
            [f"{name} met a tie between two continuations: {ties} of {total}"] if ties else [],
            coverage=Counter({"generated tokens": tokens}),
        )

    def _generate_all(self) -> list[list[int]]:
        rows = list(range(len(self.search.ids)))
        if self.model.module.config.is_encoder_decoder:
            return self._generate(rows)
        # A decoder alone would need its padding on the left, and may have no padding token at all.
        return [ids for row in rows for ids in self._generate([row])]

    def _generate(self, rows: list[int], *processors: Any) -> list[list[int]]:
        """The new tokens for these inputs, up to the closing one."""
        module, inputs, cut = self.model.module, self._inputs(rows), self.search.cut
        prompt = 1 if module.config.is_encoder_decoder else inputs["input_ids"].shape[1]

        def is_cut(ids: torch.Tensor, _: Any, **__: Any) -> torch.Tensor:
            return torch.full_like(ids[:, 0], ids.shape[1] - prompt == cut, dtype=torch.bool)

        # transformers warns of a config that names no length, as an original's may well do.
        with torch.inference_mode(), warnings.catch_warnings(action="ignore"):
            result = module.generate(
                **inputs,
                **self.search.options,
                logits_processor=LogitsProcessorList(processors),
                stopping_criteria=StoppingCriteriaList([is_cut]),
            )
        sequences = getattr(result, "sequences", result)[:, prompt:].tolist()
        if len(sequences) != len(rows):
            raise ValueError(f"generate returns {len(sequences)} outputs for {len(rows)} inputs")
        return [self._without_padding(ids) for ids in sequences]

    def _inputs(self, rows: list[int]) -> dict[str, Any]:
        search, module = self.search, self.model.module
        if search.batch is None:
            texts = [self.recording.probes[search.probes[row]].text[0] for row in rows]
            encoded = self.model.tokenizer(texts, padding=len(rows) > 1, return_tensors="pt")
            return dict(devices.beside(encoded, module))
        arrays = self.model.inputs_of(self.recording.batches[search.batch], self.recording)
        return {
            name: devices.tensor(array[rows], module)
            for name, array in arrays.items()
            if not name.startswith("decoder_")
        }

    def _without_padding(self, ids: list[int]) -> list[int]:
        closing = self.model.module.generation_config.eos_token_id
        closing = closing if isinstance(closing, list) else [closing]
        ends = (at + 1 for at, token in enumerate(ids) if token in closing)
        return ids[: next(ends, None)]

    def _is_tie(self, row: int, ours: list[int]) -> bool:
        """Two right programs may part where two continuations score alike within the tolerance.

        That is shown if a push of that size towards the original's tokens gives all of them.
        """
        theirs = self.search.ids[row]
        push = _Push(towards=theirs, away_from=ours)
        with self.model.module.register_forward_hook(push.measure):
            return self._generate([row], push) == [theirs]

    def _difference(self, row: int, ours: list[int]) -> str:
        search, theirs = self.search, self.search.ids[row]
        at = first_difference(ours, theirs)
        shown, source = slice(at, at + IDS_SHOWN), f"input {row}"
        if search.batch is None:
            source = repr(self.recording.probes[search.probes[row]].text[0][:TEXT_SHOWN])
        return f"{source}, from token {at}: {ours[shown]} for the original's {theirs[shown]}"


@dataclass
class _Push:
    """A logits processor that moves the scores along two outputs by the tolerance."""

    towards: list[int]
    away_from: list[int]
    step: int = 0
    tolerance: float = RELATIVE_TOLERANCE

    def measure(self, _module: Any, _inputs: Any, outputs: Any) -> None:
        """The best logit sets the scale: the worst ones are there to bar a token."""
        self.tolerance = RELATIVE_TOLERANCE * max(1.0, abs(float(outputs.logits[:, -1].max())))

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        step, pushed = self.step, scores.clone()
        for beam, so_far in enumerate(ids[:, ids.shape[1] - step :].tolist()):
            for path, sign in ((self.towards, 1), (self.away_from, -1)):
                if step < len(path) and so_far == path[:step]:
                    pushed[beam, path[step]] += sign * self.tolerance
        self.step += 1
        return pushed
