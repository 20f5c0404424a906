"""What a model of transformers generates with its own settings, in a few tokens."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Iterator, Sequence

from .. import own_inputs
from ..searches import Search
from .config import Settings
from .inputs import Inputs

PROMPTS = 2
LONGEST_PROMPT = 16
NEW_TOKENS = 12
"""TensorFlow's eager `generate` is slow."""
LONGEST_WHOLE = 32
"""A model whose own limit is at most this many new tokens runs to that limit."""

# Each of these is compared as a setting, and switched off to this value in a search.
_SWITCHED_OFF = {
    "do_sample": False,
    "num_return_sequences": 1,
    "max_time": None,
    # transformers 5 has these searches only as remote code.
    "penalty_alpha": 0.0,
    "num_beam_groups": 1,
    "diversity_penalty": 0.0,
}
NOT_IN_TENSORFLOW = {
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "exponential_decay_length_penalty": None,
    "min_new_tokens": None,
    "renormalize_logits": False,
    "sequence_bias": None,
}
"""The settings that TensorFlow's `generate` ignores, with the values at which they do nothing."""
NOT_IN_FLAX = {**NOT_IN_TENSORFLOW, "bad_words_ids": None, "repetition_penalty": 1.0}


@dataclass
class Searcher:
    generate: Callable[[Inputs, Settings], list[int]]
    """Runs one row with these options, and returns all ids: the prompt's, or the start, too."""
    settings: Settings
    has_encoder: bool
    ignored: Settings

    def searches(self, prompts: Sequence[Inputs], **origin: Any) -> Iterator[Search]:
        """`origin` says where the `prompts` are from, as `Search` does."""
        off = {
            key: value
            for key, value in {**_SWITCHED_OFF, **self.ignored}.items()
            if self.settings.get(key) not in (None, value)
        }
        starts = [1 if self.has_encoder else each["input_ids"].shape[1] for each in prompts]
        new = own_inputs.new_tokens(NEW_TOKENS) if self.has_encoder else NEW_TOKENS
        is_short = self._own_limit(min(starts)) <= max(new, LONGEST_WHOLE)

        def run(name: str, options: Settings, cut: int | None = None) -> Search:
            rows = []
            for prompt, start in zip(prompts, starts):
                # One token more than is compared, since the closing one may be forced at the limit.
                limit = self._within(cut + 1, start) if cut else {}
                rows.append(self._closed(self.generate(prompt, {**options, **limit})[start:][:cut]))
            return Search(name, options, rows, **origin, cut=cut)

        has_beams = (self.settings.get("num_beams") or 1) > 1
        options = {**off, "num_beams": 1} if has_beams else off
        yield run("greedy search", options, cut=None if is_short else new)
        if has_beams:
            options = {**off, **({} if is_short else self._within(new, min(starts)))}
            # At the limit, TensorFlow prefers any beam that has ended and PyTorch the best of all.
            if self._closing and self.settings.get("forced_eos_token_id") is None:
                options["forced_eos_token_id"] = self._closing[0]
            yield run("beam search", options)

    def _own_limit(self, start: int) -> float:
        if new := self.settings.get("max_new_tokens"):
            return int(new)
        return int(whole) - start if (whole := self.settings.get("max_length")) else float("inf")

    def _within(self, new_tokens: int, start: int) -> Settings:
        """TensorFlow refuses a minimum that is beyond the maximum."""
        is_beyond = (self.settings.get("min_length") or 0) > start + new_tokens
        least = {"min_length": start + new_tokens} if is_beyond else {}
        return {"max_new_tokens": new_tokens, **least}

    @property
    def _closing(self) -> list[int]:
        ids = self.settings.get("eos_token_id")
        return ids if isinstance(ids, list) else [] if ids is None else [ids]

    def _closed(self, ids: list[int]) -> list[int]:
        return ids[: next((n + 1 for n, token in enumerate(ids) if token in self._closing), None)]
