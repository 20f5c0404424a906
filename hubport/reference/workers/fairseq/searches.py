"""fairseq's own generator: the settings that it has by default, and what it generates with them."""

from __future__ import annotations

import argparse
import math
from dataclasses import replace
from functools import partial
from typing import Any, Sequence
from unittest import mock

import torch

from .. import devices, own_inputs
from ..searches import Search
from ..text_batches import TokenBatch

WEIGHTS_BY_TEXTS = 600_000_000
"""The budget of a search: the more weights a model has, the fewer texts it gets."""
FEWEST_TEXTS, MOST_TEXTS = 2, 32
GREEDY_TOKENS, BEAM_TOKENS = 16, 40
LARGE_SHARE = 0.6
"""A model that the budget allows only the fewest texts also gets only this share of the tokens."""
NEAR_TIE = 1e-4
"""Beams whose log-probabilities are closer than this may change places by rounding alone."""


class Generator:
    """`step_options` are what the task's `inference_step` is told, such as a language."""

    def __init__(self, task: Any, model: Any, prefix: int | None = None, **step_options: Any):
        self.task, self.model, self.prefix, self.step_options = task, model, prefix, step_options
        self.defaults = self._build()
        self._search = partial(Search, outputs=self.defaults.vocab_size, barred=[self.defaults.pad])
        weights = sum(parameter.numel() for parameter in model.parameters())
        self.text_count = min(max(FEWEST_TEXTS, WEIGHTS_BY_TEXTS // weights), MOST_TEXTS)
        self.longest = min(self.defaults.max_len_b, model.max_decoder_positions() - 1)
        """The most tokens of an output, without the closing one."""

    def opening(self, source: Sequence[int]) -> tuple[int, int | None]:
        """Ask the task for the decoder's first input, and for its first output if forced."""
        listener = mock.Mock()
        self._step(listener, torch.tensor([source]))
        passed = listener.generate.call_args.kwargs
        start, prefix = passed.get("bos_token"), passed.get("prefix_tokens")
        start = self.defaults.eos if start is None else start
        return start, None if prefix is None else int(prefix[0, 0])

    def settings(self) -> dict[str, Any]:
        """Under transformers' keys, whose lengths count the starting and the closing symbol."""
        return {
            "pad_token_id": self.defaults.pad,
            "eos_token_id": self.defaults.eos,
            "forced_eos_token_id": self.defaults.eos,
            "min_length": self.defaults.min_len + 1,
            "max_length": self.longest + 2,
        }

    def beam_settings(self) -> dict[str, Any]:
        """fairseq ends a search as soon as it has as many finished outputs as beams."""
        return {"num_beams": self.defaults.beam_size, "early_stopping": True}

    def translations(self, sources: TokenBatch) -> list[Search]:
        """Greedy and beam search. Sources that are no probes must be the first batch."""
        tokens = torch.tensor(sources.ids)
        greedy = self._greedy_search(tokens, sources.probes)
        if not sources.probes:
            return [replace(greedy, batch=0)]
        return [greedy, *self._beam_search(tokens, sources.probes)]

    def continuations(self, prompts: Sequence[list[int]], probes: list[int]) -> Search:
        """Greedy search. fairseq's output repeats a prompt, without the symbol that starts it."""
        cut = min(
            self._affordable(GREEDY_TOKENS), self.longest + 1 - max(map(len, prompts), default=0)
        )
        ids = []
        for prompt in prompts:
            repeated = len(prompt) - 1
            generator = self._build(beam=1, max_len_b=repeated + cut)
            [best] = self._best(generator, torch.tensor([prompt]))
            ids.append(best[repeated : repeated + cut])
        return self._search("generation", {}, ids, probes, cut=cut)

    def _greedy_search(self, tokens: Any, probes: list[int]) -> Search:
        cut = self.longest if own_inputs.is_trial() else self._affordable(GREEDY_TOKENS)
        ids = [each[:cut] for each in self._best(self._build(beam=1, max_len_b=cut), tokens)]
        return self._search("generation", {"num_beams": 1}, ids, probes, cut=cut)

    def _beam_search(self, tokens: Any, probes: list[int]) -> list[Search]:
        """Leaves out the texts at which rounding could decide which beams go on."""
        limit = self.longest if own_inputs.is_trial() else self._affordable(BEAM_TOKENS)
        generator = self._build(max_len_b=limit)
        near_ties = _watch_for_near_ties(generator)
        ids = self._best(generator, tokens)
        rows = [row for row in range(len(ids)) if row not in near_ties]
        ids, probes = [ids[row] for row in rows], [probes[row] for row in rows]
        search = self._search("beam search", {"max_new_tokens": limit + 1}, ids, probes)
        return [replace(search, scores_forced_tokens=True)] if rows else []

    def _affordable(self, tokens: int) -> int:
        share = LARGE_SHARE if self.text_count == FEWEST_TEXTS else 1
        return int(min(share * tokens, self.longest))

    def _build(self, **flags: Any) -> Any:
        # To save memory BART would rewire itself for one beam size, and then fail at any other.
        with mock.patch.object(type(self.model), "set_beam_size", create=True):
            return self.task.build_generator([self.model], argparse.Namespace(**flags))

    def _best(self, generator: Any, tokens: Any) -> list[list[int]]:
        results = self._step(generator, devices.beside(tokens, self.model))
        return [hypotheses[0]["tokens"].tolist() for hypotheses in results]

    def _step(self, generator: Any, tokens: Any) -> Any:
        inputs = {"src_tokens": tokens, "src_lengths": tokens.ne(self.defaults.pad).sum(1)}
        prefix = None if self.prefix is None else torch.full_like(tokens[:, :1], self.prefix)
        return self.task.inference_step(
            generator,
            [self.model],
            {"net_input": inputs},
            prefix_tokens=prefix,
            **self.step_options,
        )


def _watch_for_near_ties(generator: Any) -> set[int]:
    """The result fills with the rows at which `generator` keeps one beam and drops its near equal.

    The best candidates may finish, and the best of those that do not finish go on.
    """
    rows: set[int] = set()
    step, beams = generator.search.step, generator.beam_size

    def watched(*arguments: Any) -> Any:
        scores, tokens, _ = candidates = step(*arguments)
        unfinished = scores.masked_fill(tokens == generator.eos, -math.inf)
        for ranked in (scores, unfinished.sort(descending=True).values):
            is_near = ranked[:, beams - 1 : beams] - ranked[:, beams : beams + 1] < NEAR_TIE
            rows.update(arguments[-1][is_near.any(1)].tolist())
        return candidates

    generator.search.step = watched
    return rows
