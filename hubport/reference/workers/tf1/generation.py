"""GPT-2 continuing some of the probes, greedily."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .. import disclosures, text_batches
from ..recording import Batch, Probe, Recording
from ..searches import Search
from . import heads
from .forward import Forward

PROMPTS = 4
LONGEST_PROMPT = 12
NEW_TOKENS = 10


def add_generation(recording: Recording, forward: Forward, context: int, words: int) -> None:
    """GPT-2 stores no settings for generating but its special token, which `recording` has."""
    tokens = {key: value for key, value in recording.config.items() if key.endswith("_token_id")}
    recording.generation_config = tokens
    steps = min(NEW_TOKENS, context // 2)
    longest = min(LONGEST_PROMPT, context - steps)
    search = Search("greedy search", {}, [], cut=steps, barred=[])
    if recording.probes:
        search.probes = _short_texts(recording.probes, longest)
        prompts = [recording.probes[number].ids for number in search.probes]
    else:
        ids = np.random.RandomState(0).randint(words, size=(PROMPTS, longest))
        search.batch, prompts = len(recording.batches), ids.tolist()
        recording.batches.append(Batch({"input_ids": ids, "attention_mask": np.ones_like(ids)}, {}))
    if prompts:
        search.ids = _continued(forward, prompts, steps, tokens["eos_token_id"])
        recording.searches = [search]


def _short_texts(probes: Sequence[Probe], longest: int) -> list[int]:
    short = [
        n for n, each in enumerate(probes) if len(each.text) == 1 and 0 < len(each.ids) <= longest
    ]
    return [short[n] for n in text_batches.spread(len(short), PROMPTS)] if short else []


def _continued(
    forward: Forward, prompts: Sequence[Sequence[int]], steps: int, end: int | None
) -> list[list[int]]:
    """The new tokens of each prompt, up to the `end` of its text.

    The forward pass computes them, because a saved graph is fixed to the whole context and would
    take seconds for each token. A causal model does not see the padding on the right.
    """
    disclosures.patch("generation is a greedy loop around the reimplemented forward pass")
    starts, rows = np.array([len(prompt) for prompt in prompts]), np.arange(len(prompts))
    ids = np.zeros((len(prompts), starts.max() + steps), np.int64)
    for row, prompt in enumerate(prompts):
        ids[row, : len(prompt)] = prompt
    for step in range(steps):
        last = starts + step - 1
        inputs = {"input_ids": ids[:, : last.max() + 1], "positions": last[:, None]}
        ids[rows, last + 1] = forward.run(inputs, [heads.WORDS])[heads.WORDS][:, 0].argmax(axis=-1)
    new = [row[start : start + steps].tolist() for row, start in zip(ids, starts)]
    return [each[: each.index(end) + 1] if end in each else each for each in new]
