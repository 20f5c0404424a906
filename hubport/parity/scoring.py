"""Ways to watch and to adjust the scores of `generate`, for one call and in memory only."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.reference.workers.searches import Search

NEGLIGIBLE = 50.0
"""A token whose score is this far below the best is never generated."""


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
            is_allowed = scores.isfinite()
            scores = torch.where(is_allowed, self.logits.log_softmax(-1), scores)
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
