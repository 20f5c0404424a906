"""Every row of every embedding table, and every layer tensor, against the original's digests.

The forward pass shows that each table plays the right part, by the few rows that it looks up. So a
table needs no name here: it is recognised by its rows, and must then agree in all of them.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.findings import Findings, first_fault
from hubport.reference.workers.digests import Digest, block_sums, checksum, row_sums
from hubport.reference.workers.recording import as_array

DIGEST_TOLERANCE = 1e-6
"""Of a typical block's sum. Copies are exact; this is for a table that is stored times a scale."""
FIRST_ROWS = (0, 1, 2)
"""Where the original's first row may stand: classes count positions from 0, 1 or 2."""
_VOCABULARIES = ("word_embeddings.weight", "embed_tokens.weight", "wte.weight")
"""The tables that token ids go into, which may not pass by resembling none of the original's."""


class _Match(NamedTuple):
    """One of the converted tables, laid over one of the original's."""

    original: str
    first_row: int
    agrees: Array
    """For each block of rows."""
    likeness: float
    """The share of the blocks that agree, without the empty ones, which any table may have."""


def compare_embeddings(model: Any, originals: Mapping[str, Digest]) -> Findings:
    """`model` is any torch module."""
    if not originals:
        return Findings()
    faults, found = [], set()
    for name, values in parameters_of(model):
        if values.ndim not in (1, 2):
            continue
        table = np.atleast_2d(values)  # a vector could be a table of a single row
        match = max(_matches(table, originals), key=lambda each: each.likeness, default=None)
        if match and match.likeness:
            digest = originals[match.original]
            faults += [f"{name}: {fault}" for fault in _faults(table, match, digest)]
            # Tables that the original ties or repeats have one digest under several names.
            found |= {k for k, each in originals.items() if np.array_equal(each.sums, digest.sums)}
        elif name.endswith(_VOCABULARIES):
            faults.append(f"{name} is none of the original's tables")
    faults += [
        f"no table holds the original's {name}"
        for name, digest in originals.items()
        if name not in found and digest.sums.any()
    ]
    rows = sum(digest.rows for digest in originals.values())
    findings = first_fault("embedding tables", faults, f"all {rows:,} rows equal")
    findings.coverage["embedding rows"] = rows
    return findings


def parameters_of(model: Any) -> Iterator[tuple[str, Array]]:
    """One at a time, as each may have to be widened."""
    return ((name, as_array(parameter)) for name, parameter in model.named_parameters())


def _matches(table: Array, originals: Mapping[str, Digest]) -> Iterator[_Match]:
    fitting = {
        name: digest
        for name, digest in originals.items()
        if digest.width == table.shape[1] and digest.rows <= len(table)
    }
    if not fitting:
        return
    by_row = row_sums(table[: max(each.rows for each in fitting.values()) + max(FIRST_ROWS)])
    for name, digest in fitting.items():
        for first in (first for first in FIRST_ROWS if first + digest.rows <= len(table)):
            ours, is_filled = block_sums(by_row[first : first + digest.rows]), digest.sums != 0
            if is_filled.any():
                agrees = _agreeing(ours, digest.sums)
                yield _Match(name, first, agrees, float(agrees[is_filled].mean()))


def _agreeing(ours: Array, theirs: Array) -> Array:
    """A class that does not scale its embeddings has the factor in its table.

    Whether that factor is right shows in the forward pass. It is taken only where most blocks, and
    more than two, have the same, since any one block is some multiple of any other.
    """
    is_filled = theirs != 0
    allowed = DIGEST_TOLERANCE * (np.abs(theirs) + np.median(np.abs(theirs[is_filled])))
    scale = np.median(ours[is_filled] / theirs[is_filled]) or 1.0
    scaled: Array = np.abs(ours / scale - theirs) <= allowed
    if scaled[is_filled].sum() > max(2, is_filled.sum() / 2):
        return scaled
    plain: Array = np.abs(ours - theirs) <= allowed
    return plain


def _faults(table: Array, match: _Match, digest: Digest) -> Iterator[str]:
    for block in np.flatnonzero(~match.agrees)[:1]:
        first = match.first_row + block * digest.block_size
        last = min(first + digest.block_size, match.first_row + digest.rows) - 1
        rows = f"row {first}" if first == last else f"one of the rows {first} to {last}"
        yield f"{rows} differs from the original's {match.original}"
    if digest.unknown is not None:
        differs = (table[digest.rows :] != table[digest.unknown]).any(axis=1)
        for row in digest.rows + np.flatnonzero(differs)[:1]:
            yield f"row {row} is past the original's last, and is no copy of the unknown token's"


def compare_checksums(model: Any, originals: Mapping[str, int]) -> Findings:
    """Some parameter must have each checksum. The outputs show whether it is the right one.

    A ReLU unit that no probe activates leaves no trace in any output, and other texts may.
    """
    if not originals:
        return Findings()
    ours = {checksum(values) for name, values in parameters_of(model) if ".layer" in f".{name}"}
    lacking = (name for name, theirs in originals.items() if theirs not in ours)
    faults = map("no tensor equals the original's {}".format, lacking)
    return first_fault("layer tensors", faults, f"{len(originals)} equal")
