"""Generation as recordings of version 1 hold it: greedy, and to a length that the original set.

Published folders carry such recordings, and a re-check must give them the verdict that they had.
"""

from dataclasses import dataclass, field
from typing import Any

import torch

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.report import Check
from hubport.parity.token_ids import (
    TEXT_SHOWN,
    TokenComparison,
    compare_texts,
    describe_difference,
    first_difference,
)
from hubport.reference.workers import devices
from hubport.reference.workers.recording import Generation, Recording


def compare_generations(model: ConvertedModel, recording: Recording) -> Findings:
    if not recording.generations:
        return Findings()
    tokens = TokenComparison(model.tokenizer, recording.probes, model.target.aliases)
    generating = GenerationComparison(model, tokens, recording)
    return Findings(generating.check(), generating.exceptions)


@dataclass(frozen=True)
class _Generated:
    ids: list[int]
    scores: Any
    """For each step, those of all tokens, after the generation config has had its say."""


@dataclass
class GenerationComparison:
    model: ConvertedModel
    tokens: TokenComparison
    recording: Recording
    exceptions: list[str] = field(default_factory=list)

    def check(self) -> list[Check]:
        return [self._check_ids(), self._check_decoding()]

    def _check_ids(self) -> Check:
        originals = self.recording.generations
        # A decoder alone would need its padding on the left, which fairseq never trained with.
        is_batched = self.model.module.config.is_encoder_decoder
        groups = [originals] if is_batched else [[each] for each in originals]
        generated = [each for group in groups for each in self._generate(group)]
        ties, wrong = 0, []
        for ours, theirs in zip(generated, originals, strict=True):
            if ours.ids == theirs.ids:
                continue
            at = first_difference(ours.ids, theirs.ids)
            if _is_tie(ours, theirs, at):
                ties += 1
            else:
                text = self.recording.probes[theirs.probe].text[0][:TEXT_SHOWN]
                wrong.append(describe_difference(repr(text), ours.ids, theirs.ids))
        equal = len(originals) - ties - len(wrong)
        tokens = sum(len(each.ids) for each in originals)
        detail = f"{equal} of {len(originals)} texts equal, of {tokens} tokens in all"
        if ties:
            self.exceptions = [f"a tie between the two likeliest next tokens: {ties} texts"]
        if wrong:
            detail += f"; the first to differ is {wrong[0]}"
        return Check(name="generation", passed=not wrong and equal > ties, detail=detail)

    def _generate(self, group: list[Generation]) -> list[_Generated]:
        module, limit = self.model.module, group[0].limit
        texts = [self.recording.probes[each.probe].text[0] for each in group]
        inputs = devices.beside(
            self.tokens.tokenizer(texts, padding=True, return_tensors="pt"), module
        )
        with torch.inference_mode():
            # One token more than is compared: at the limit, the closing symbol may be forced.
            result = module.generate(
                **inputs,
                num_beams=1,
                do_sample=False,
                max_new_tokens=limit + 1,
                output_scores=True,
                return_dict_in_generate=True,
            )
        scores = torch.stack(result.scores, dim=1).cpu()
        closing = module.generation_config.eos_token_id
        rows = (row[:limit] for row in result.sequences[:, -scores.shape[1] :].tolist())
        closed = (row[: row.index(closing) + 1] if closing in row else row for row in rows)
        return [_Generated(ids, steps) for ids, steps in zip(closed, scores, strict=True)]

    def _check_decoding(self) -> Check:
        originals = self.recording.generations
        decoded = (self.tokens.tokenizer.decode(each.words).strip() for each in originals)
        texts = [each.text.strip() for each in originals]
        return compare_texts("decoding", decoded, texts, "texts equal")


def _is_tie(ours: _Generated, theirs: Generation, at: int) -> bool:
    """Two right programs may part where two tokens score alike within the tolerance."""
    if at >= min(len(ours.ids), len(theirs.ids)):
        return False
    scores = ours.scores[at]
    # The best score sets the scale: the worst ones are there to bar a token.
    tolerance = RELATIVE_TOLERANCE * max(1.0, abs(float(scores.max())))
    return float(scores.max() - scores[theirs.ids[at]]) <= tolerance
