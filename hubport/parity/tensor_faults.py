"""How the tensors of a folder differ from those that it should hold."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from hubport.formats.tensor import Array, Tensor

ROUNDING = 1e-6
"""Of a tensor's largest value. Two programs may fold a scale into it with other last digits."""
UNRELATED_BELOW = 4
"""So many standard errors of a correlation still count as none."""
_OLDER_NAMES = {
    r"(?<=LayerNorm\.)gamma$": "weight",
    r"(?<=LayerNorm\.)beta$": "bias",
    r"weight_g$": "parametrizations.weight.original0",
    r"weight_v$": "parametrizations.weight.original1",
}


def tensor_faults(held: Mapping[str, Tensor], right: Mapping[str, Tensor]) -> list[str]:
    """One sentence for each. Tensors that only one side has are left to the check of loading."""
    pairs = {name: (held[name], right[own]) for name, own in _namesakes(held, right)}
    wrong = {name: pair for name, pair in pairs.items() if not _agree(*map(_values, pair))}
    faults = {}
    for name, (ours, theirs) in wrong.items():
        values = _values(ours)
        alike = (n for n, (_, other) in wrong.items() if n != name and other.shape == ours.shape)
        owner = next((n for n in alike if _agree(values, _values(wrong[n][1]))), None)
        faults[name] = owner, _how(values, _values(theirs))
    sentences = []
    for name, (owner, how) in faults.items():
        if owner is None:
            sentences.append(f"{name} {how}")
        elif faults[owner][0] != name:
            sentences.append(f"{name} holds what belongs in {owner}")
        elif name < owner:
            sentences.append(f"{name} is swapped with {owner}")
    return sentences


def _namesakes(
    held: Mapping[str, Tensor], right: Mapping[str, Tensor]
) -> Iterator[tuple[str, str]]:
    """As transformers loads them: under older names, and with or without the base model's scope."""
    unscoped = {name.partition(".")[2]: name for name in right}
    for name in held:
        modern = name
        for old, new in _OLDER_NAMES.items():
            modern = re.sub(old, new, modern)
        found = (modern, unscoped.get(modern), modern.partition(".")[2])
        if own := next((each for each in found if each in right), None):
            yield name, own


def _values(tensor: Tensor) -> Array:
    return np.atleast_1d(tensor.read().astype(np.float32, copy=False))


def _agree(ours: Array, theirs: Array) -> bool:
    """In the rows that both have: a table may have more, for ids that the original lacks."""
    rows = min(len(ours), len(theirs))
    if ours.shape[1:] != theirs.shape[1:] or not ours.size:
        return ours.shape == theirs.shape
    ours, theirs = ours[:rows], theirs[:rows]
    return np.array_equal(ours, theirs) or not _differing_rows(ours, theirs).size


def _differing_rows(ours: Array, theirs: Array) -> Array:
    is_close = np.abs(ours - theirs) <= ROUNDING * np.abs(theirs).max()
    return np.flatnonzero(~is_close.reshape(len(ours), -1).all(axis=1))


def _how(ours: Array, theirs: Array) -> str:
    if ours.ndim == 2 and ours.shape == theirs.T.shape and _agree(ours, theirs.T):
        return "is transposed"
    if ours.shape != theirs.shape:
        return f"has shape {ours.shape}, and should have {theirs.shape}"
    if not np.isfinite(ours).all():
        return "holds NaN or infinity"
    if ours.size > 1 and (ours == ours.flat[0]).all():
        return f"is freshly initialised: every value is {ours.flat[0]:g}"
    rows = _differing_rows(ours, theirs)
    if _agree(np.sort(ours, axis=0), np.sort(theirs, axis=0)):
        return f"has {len(rows):,} of its rows in another order, from row {rows[0]} on"
    if _agree(np.sort(ours, axis=None), np.sort(theirs, axis=None)):
        return "has its values in another order, as after a wrong reshape"
    scale = float(np.vdot(ours, theirs)) / (float(np.vdot(theirs, theirs)) or 1)
    if scale and np.allclose(ours, scale * theirs, rtol=1e-4, atol=0):
        return f"is multiplied by {scale:.4g}"
    if len(rows) == len(ours) and _is_unrelated(ours, theirs):
        return f"is freshly initialised: random values with a deviation of {ours.std():.2g}"
    error = np.abs(ours - theirs).max()
    return (
        f"differs by up to {error:.2g} in {len(rows):,} of {len(ours):,} rows, first in {rows[0]}"
    )


def _is_unrelated(ours: Array, theirs: Array) -> bool:
    if not theirs.std():
        return False
    correlation = np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]
    return bool(abs(correlation) < min(0.5, UNRELATED_BELOW / np.sqrt(ours.size)))
