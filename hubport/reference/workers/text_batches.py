"""The texts that an original tokenizes, and the padded batches that are made of them."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from itertools import cycle
from typing import Any, Callable, Protocol, Sequence

import numpy as np

from . import own_inputs
from .recording import Probe
from .serve import RefusedError
from .wire import Texts

SHORT_ROWS = 7  # with the long row, they fill a graph that is fixed to a batch of 8 once
SHORT_LENGTH = 40
VOCABULARY_PROBES = 40
WORDS_PER_PROBE = 12


@dataclass
class TokenBatch:
    """Token ids padded on the right, their mask, and the index of each row's probe, if any."""

    ids: Any
    mask: Any
    probes: list[int]

    @property
    def inputs(self) -> dict[str, Any]:
        return {"input_ids": self.ids, "attention_mask": self.mask}

    def select(self, rows: Any) -> TokenBatch:
        """Return these rows, padded to the longest of them."""
        width = self.mask[rows].sum(axis=1).max()
        probes = [self.probes[row] for row in rows] if self.probes else []
        return TokenBatch(self.ids[rows, :width], self.mask[rows, :width], probes)


class Words(Protocol):
    """What `probes_of` needs of a tokenizer to make texts of its own tokens."""

    words: list[int]
    """The ids of ordinary tokens."""

    def decode(self, ids: list[int]) -> str: ...


def probes_of(texts: Texts, own: Words, encode: Callable[..., Probe], length: int) -> list[Probe]:
    """Encode `texts`, texts of the model's `own` words, and one of `length` tokens or more."""
    if own_inputs.texts():
        return own_probes(encode)
    probes = [encode(*text) for text in (*texts, *vocabulary_texts(own.words, own.decode))]
    return [*probes, long_probe(probes, encode, length)]


def own_probes(encode: Callable[..., Probe]) -> list[Probe]:
    """Encode the user's own texts."""
    try:
        inspect.signature(encode).bind(*max(own_inputs.texts(), key=len))
    except TypeError:
        raise RefusedError("this model takes no pairs of texts") from None
    return [encode(*text) for text in own_inputs.texts()]


def vocabulary_texts(ids: Sequence[int], decode: Callable[[list[int]], str]) -> list[list[str]]:
    """Texts made of the model's own tokens, for vocabularies that ordinary text never reaches."""
    draws = np.random.RandomState(0).choice(ids, (VOCABULARY_PROBES, WORDS_PER_PROBE))
    return [[decode(draw.tolist())] for draw in draws]


def long_probe(probes: Sequence[Probe], encode: Callable[..., Probe], length: int) -> Probe:
    """A text of at least `length` tokens, joined from the end of `probes` backwards."""
    texts = cycle(probe.text[0] for probe in reversed(probes))
    text = next(texts)
    for doubling in range(length.bit_length() + 1):
        text = " ".join([text, *(next(texts) for _ in range(2**doubling))])
        probe = encode(text)
        if len(probe.ids) >= length:
            return probe
    raise ValueError(f"no text reaches {length} tokens")


def batches_of(
    probes: Sequence[Probe], max_length: int, pad: int, *, closed: int = 1
) -> list[TokenBatch]:
    """A padded batch of varied short probes, and the last, long probe cut to `max_length`.

    `closed` counts the symbols that follow a text, which truncation keeps.
    """
    short = [n for n, probe in enumerate(probes) if 0 < len(probe.ids) <= SHORT_LENGTH]
    short = [n for n in short if len(probes[n].ids) <= max_length]
    pairs = [n for n in short if len(probes[n].text) == 2]
    if own_inputs.texts():
        varied = list(range(len(probes)))
    else:
        varied = [short[i] for i in spread(len(short), SHORT_ROWS - 1)] + pairs[:1]
    return [
        padded([_truncated(probes[n].ids, max_length, closed) for n in chosen], pad, chosen)
        for chosen in (varied, [len(probes) - 1])
    ]


def prompts_among(probes: Sequence[Probe], usual: list[int], longest: int) -> list[int]:
    """The probes to generate from: the `usual` ones, or all of the user's own that fit."""
    if not own_inputs.texts():
        return usual
    return [n for n, probe in enumerate(probes) if len(probe.ids) <= longest]


def random_batches(ids: Sequence[int], max_length: int, pad: int) -> list[TokenBatch]:
    """Batches of the same two shapes, for a model that comes without a tokenizer."""
    random = np.random.RandomState(0)
    width = min(SHORT_LENGTH, max_length)
    return [
        padded([random.choice(ids, length).tolist() for length in lengths], pad, [])
        for lengths in (spread(width, SHORT_ROWS) + 1, (max_length, width // 2 + 1))
    ]


def stacked(batches: Sequence[TokenBatch], pad: int, width: int | None = None) -> TokenBatch:
    """The rows of all `batches` as one, of this `width` or else that of the longest."""
    rows = [ids[mask == 1].tolist() for b in batches for ids, mask in zip(b.ids, b.mask)]
    return padded(rows, pad, [probe for batch in batches for probe in batch.probes], width)


def token_types(batch: TokenBatch, separator: int | None, types: int) -> Any:
    """1 after a row's first `separator`. Without one, each of the `types` takes its turn."""
    if separator is None:
        return np.arange(batch.ids.shape[1]) % types * batch.mask
    closes = batch.ids == separator
    return (np.cumsum(closes, axis=1) - closes > 0) * batch.mask


def spread(count: int, wanted: int) -> Any:
    """Up to `wanted` indices below `count`, evenly spaced, with both ends among them."""
    return np.unique(np.linspace(0, count - 1, wanted if count else 0).round().astype(np.int64))


def sample_of(mask: Any, wanted: int) -> Any:
    """`mask` with only `wanted` of its true positions left true."""
    positions = np.flatnonzero(mask)
    sample = np.zeros(mask.size, dtype=bool)
    sample[positions[spread(len(positions), wanted)]] = True
    return sample.reshape(mask.shape)


def _truncated(ids: list[int], length: int, closed: int) -> list[int]:
    return ids if len(ids) <= length else ids[: length - closed] + ids[len(ids) - closed :]


def padded(
    rows: Sequence[list[int]], pad: int, probes: list[int], width: int | None = None
) -> TokenBatch:
    """Make a batch of these rows of ids, of this `width` or else that of the longest."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(width or lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, pad, dtype=np.int64)
    ids[mask] = np.concatenate(rows)
    return TokenBatch(ids, mask.astype(np.int64), probes)
