"""The original's searches, repeated by `generate` with the folder's own generation config."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from hubport import private
from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.generation_v1 import compare_generations
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.report import Check
from hubport.parity.settings import KEYS_SHOWN, VALUE_SHOWN
from hubport.parity.token_ids import TEXT_SHOWN, describe_difference
from hubport.reference.workers import devices
from hubport.reference.workers.recording import Probe, Recording
from hubport.reference.workers.searches import Search

Outputs = dict[int, list[int]]
"""The new tokens for some inputs of a search, by their rows in it."""
_WITHOUT_EFFECT_ON_TOKENS = ("use_cache", "transformers_version", "_from_model_config")
NEGLIGIBLE = 50.0
"""A token whose score is this far below the best is never generated."""


def compare_generation(model: ConvertedModel, recording: Recording) -> Findings:
    findings = compare_generations(model, recording)
    findings += _compare_settings(model, recording)
    for search in recording.searches:
        if findings.passed:
            findings += Replay(model, recording, search).compare()
    return findings


def _compare_settings(model: ConvertedModel, recording: Recording) -> Findings:
    """Fail on settings that the generation config has and the original has not.

    A few searches may never meet the token that such a setting bars, or the length where it acts.
    """
    search = next((each for each in recording.searches if each.barred is not None), None)
    if search is None:
        return Findings()
    settings: dict[str, Any] = model.module.generation_config.to_diff_dict()
    suppressed = settings.pop("suppress_tokens", None) or []
    defaults = private.generation_defaults(GenerationConfig)
    known = {*recording.generation_config, *_WITHOUT_EFFECT_ON_TOKENS}
    faults = [
        f"{key} is {value!r:.{VALUE_SHOWN}}, and the original has no such setting"
        for key, value in settings.items()
        if key not in known and value != defaults.get(key)
    ]
    # Ids past the original's must be barred too, which the searches see in their scores.
    barred = sorted({each for each in suppressed if not search.outputs or each < search.outputs})
    if barred != search.barred:
        faults.append(
            f"suppress_tokens has {barred!r:.{VALUE_SHOWN}}, and the original bars {search.barred}"
        )
    return Findings.of(search.name, False, "; ".join(faults[:KEYS_SHOWN])) if faults else Findings()


@dataclass
class Scoring:
    """A logits processor, whose `read_logits` must be a forward hook of the model meanwhile."""

    search: Search
    as_original: bool = False
    """Whether to correct what transformers' beam search does otherwise by construction."""
    pushes: list[tuple[list[int], int]] = field(default_factory=list)
    """Outputs along which the scores move by the tolerance, each with its direction."""
    step: int = field(default=0, init=False)
    logits: torch.Tensor = field(init=False)

    def read_logits(self, _module: Any, _inputs: Any, outputs: Any) -> None:
        if self.as_original and self.search.outputs:
            outputs.logits[..., self.search.outputs :] = -math.inf
        self.logits = outputs.logits[:, -1]

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._require_barred(scores)
        if self._scores_forced_token():
            scores = torch.where(scores.isfinite(), self.logits.log_softmax(-1), scores)
        if self.pushes:
            scores = self._pushed(ids, scores)
        self.step += 1
        return scores

    def _require_barred(self, scores: torch.Tensor) -> None:
        """Greedy search hides an added id that ties with the unknown token. Sampling would not."""
        outputs = self.search.outputs
        if outputs is None or outputs >= scores.shape[1]:
            return
        is_likely = scores[:, outputs:] > scores.amax(1, keepdim=True) - NEGLIGIBLE
        if is_likely.any():
            token = outputs + int(is_likely.any(0).nonzero()[0])
            raise ValueError(f"the token {token} can be generated, and the original has none such")

    def _scores_forced_token(self) -> bool:
        """The closing token at a limit that was set to save time always gets its true score.

        A user's outputs end before their limit, so a difference there is none of the folder's.
        """
        is_at_limit = self.step + 1 == self.search.options.get("max_new_tokens")
        is_first = self.step == 0 and self.as_original
        return self.search.scores_forced_tokens and (is_at_limit or is_first)

    def _pushed(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        # The best logit sets the scale: the worst ones are there to bar a token.
        tolerance = RELATIVE_TOLERANCE * max(1.0, abs(float(self.logits.max())))
        step, pushed = self.step, scores.clone()
        for beam, so_far in enumerate(ids[:, ids.shape[1] - step :].tolist()):
            for path, direction in self.pushes:
                if step < len(path) and so_far == path[:step]:
                    pushed[beam, path[step]] += direction * tolerance
        return pushed


@dataclass(frozen=True)
class Replay:
    model: ConvertedModel
    recording: Recording
    search: Search

    @cached_property
    def differing(self) -> Outputs:
        """The outputs that a user gets, where they are not the original's."""
        return self._differing(self._rows())

    def compare(self) -> Findings:
        search, rows = self.search, self._rows()
        differing = corrected = self.differing
        if differing and search.scores_forced_tokens:
            corrected = self._differing(list(differing), as_original=True)
        wrong = next((row for row, ids in corrected.items() if not self._is_tie(row, ids)), None)

        total, tokens = len(rows), sum(len(search.ids[row]) for row in rows)
        detail = f"{total - len(corrected)} of {total} outputs equal, of {tokens} tokens in all"
        findings = Findings(coverage=Counter({"generated tokens": tokens}))
        if wrong is not None:
            detail += f"; the first to differ is {self._difference(wrong, corrected[wrong])}"
        elif corrected:
            findings.exceptions.append(
                f"a tie between two continuations in {search.name}: {len(corrected)} of {total}"
            )
        if wrong is None and (by_construction := len(differing) - len(corrected)):
            detail += f", {by_construction} only with transformers' scoring corrected"
            findings.warnings.append(self._warning(by_construction, total))
        findings.checks.append(Check(name=search.name, passed=wrong is None, detail=detail))
        return findings

    def _rows(self) -> list[int]:
        """Without the texts that the tokenizer cuts otherwise, for a tie: they are other inputs."""
        if self.search.batch is not None:
            return list(range(len(self.search.ids)))
        rows = range(len(self.search.ids))
        return [row for row in rows if self.model.tokenizes_alike(self._probe(row))]

    def _probe(self, row: int) -> Probe:
        return self.recording.probes[self.search.probes[row]]

    def _differing(self, rows: list[int], **scoring: Any) -> Outputs:
        # A decoder alone would need its padding on the left, and may have no padding token at all.
        is_batched = rows and self.model.module.config.is_encoder_decoder
        outputs: Outputs = {}
        for group in [rows] if is_batched else [[row] for row in rows]:
            outputs |= self._generate(group, Scoring(self.search, **scoring))
        return {row: ids for row, ids in outputs.items() if ids != self.search.ids[row]}

    def _generate(self, rows: list[int], scoring: Scoring) -> Outputs:
        module, inputs, cut = self.model.module, self._inputs(rows), self.search.cut
        prompt = 1 if module.config.is_encoder_decoder else inputs["input_ids"].shape[1]

        def is_cut(ids: torch.Tensor, _: Any, **__: Any) -> torch.Tensor:
            return torch.full_like(ids[:, 0], ids.shape[1] - prompt == cut, dtype=torch.bool)

        with (
            torch.inference_mode(),
            module.register_forward_hook(scoring.read_logits),
            warnings.catch_warnings(action="ignore"),  # of a config that names no length
        ):
            result = module.generate(
                **inputs,
                **self.search.options,
                logits_processor=LogitsProcessorList([scoring]),
                stopping_criteria=StoppingCriteriaList([is_cut]),
            )
        sequences = getattr(result, "sequences", result)[:, prompt:].tolist()
        if len(sequences) != len(rows):
            raise ValueError(f"generate returns {len(sequences)} outputs for {len(rows)} inputs")
        return dict(zip(rows, map(self._without_padding, sequences), strict=True))

    def _inputs(self, rows: list[int]) -> dict[str, Any]:
        search, module = self.search, self.model.module
        if search.batch is None:
            texts = [self._probe(row).text[0] for row in rows]
            encoded = self.model.tokenizer(texts, padding=len(rows) > 1, return_tensors="pt")
            return dict(devices.beside(encoded, module))
        arrays = self.model.inputs_of(self.recording.batches[search.batch], self.recording)
        rows = [search.rows[row] for row in rows] if search.rows else rows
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
        pushes = [(self.search.ids[row], 1), (ours, -1)]
        as_original = self.search.scores_forced_tokens
        return not self._differing([row], as_original=as_original, pushes=pushes)

    def _difference(self, row: int, ours: list[int]) -> str:
        search, source = self.search, f"input {row}"
        if search.batch is None:
            source = repr(self._probe(row).text[0][:TEXT_SHOWN])
        return describe_difference(source, ours, search.ids[row])

    def _warning(self, count: int, total: int) -> str:
        settings, causes = self.model.module.generation_config, []
        if settings.forced_bos_token_id is not None:
            causes.append("scores the forced first token as certain")
        if set(settings.suppress_tokens or ()) - set(self.search.barred or ()):
            causes.append("leaves a share of the probability to the ids that the original lacks")
        return (
            f"Beam search gave another output than the original's for {count} of {total} texts, "
            f"because transformers {' and '.join(causes) or 'scores beams otherwise'}. With that "
            "corrected, they agree. Pass num_beams=1 where outputs must equal the original's."
        )
