"""Speech-like waveforms: vowels on a gliding pitch, with hisses between them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import own_inputs
from ..recording import FULL_SCALE

FRAMES = (75, 50, 29, 36)
"""The longest reaches every tap of the usual position convolution, which has 128."""
LEVELS = (0.1, 0.03, 0.2, 0.05)
"""Root mean squares, of full scale. They differ so that normalising a batch as one shows."""
LONGEST_HOP = 400
"""Longer hops get fewer frames, so that the evidence file stays small."""
VOWEL_FORMANTS = ((730, 1090, 2440), (270, 2290, 3010), (570, 840, 2410), (530, 1840, 2480))
SYLLABLE_SECONDS = 0.25


def waveforms(frame_width: int, hop: int, sample_rate: int) -> list[Any]:
    """As 16-bit samples, and none a whole number of frames long.

    The last is heard alone, so a sound of the user's takes its place.
    """
    lengths = [frame_width + (n - 1) * min(hop, LONGEST_HOP) + hop // 3 for n in FRAMES]
    sounds = [
        _utterance(seed, length, level, sample_rate)
        for seed, (length, level) in enumerate(zip(lengths, LEVELS))
    ]
    return [*sounds[:-1], own_inputs.signal()] if own_inputs.is_trial() else sounds


def _utterance(seed: int, length: int, level: float, sample_rate: int) -> Any:
    random = np.random.RandomState(seed)
    seconds = np.arange(length) / sample_rate
    syllable, progress = np.divmod(seconds / SYLLABLE_SECONDS, 1)
    pitch = (110 + 30 * seed) * (1 + 0.15 * np.sin(5 * seconds + seed))
    phase = 2 * np.pi * np.cumsum(pitch) / sample_rate
    formants = np.array(VOWEL_FORMANTS)[(syllable.astype(int) + seed) % len(VOWEL_FORMANTS)]
    voice = np.zeros(length)
    for harmonic in range(1, 25):
        resonance = 1 / (1 + ((harmonic * pitch[:, None] - formants) / 90) ** 2)
        voice += resonance.sum(axis=1) * np.sin(harmonic * phase) / harmonic**0.5
    opening = np.sin(np.pi * progress) ** 2
    sound = opening * voice + (0.01 + 0.1 * (1 - opening) ** 4) * random.randn(length)
    sound = level * (sound / sound.std() + 0.05)  # with an offset, as cheap microphones have
    return np.clip(sound * FULL_SCALE, -FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
