"""A checkpoint with the weights that the user asked for: their moving average, or a mean."""

from __future__ import annotations

import zlib
from typing import Any, Iterator

import torch

from .. import disclosures, mapped, spill
from ..torch_loading import load_restricted
from ..wire import FairseqRequest


def load_chosen(request: FairseqRequest) -> Any:
    saved = load_restricted(request["checkpoint"])
    choose = _moving_average if request.get("ema") else _as_trained
    if "steps" in request:
        disclosures.patch("the mean of the steps is taken as fairseq's average_checkpoints.py does")
        saved["model"] = _mean(map(choose, _distinct_steps(request)))
    else:
        saved["model"] = choose(saved)
    for teacher in ("_ema", "encoder._ema"):  # data2vec's, which only training builds
        saved["model"].pop(teacher, None)
    return saved


def _as_trained(saved: Any) -> Any:
    return saved["model"]


def _moving_average(saved: Any) -> Any:
    """What fairseq's `load_ema_from_checkpoint` takes, unrounded where training kept it so."""
    disclosures.patch("the moving average is loaded in place of the weights")
    extra, weights = saved["extra_state"], saved["model"].copy()
    for key in ("ema", "ema_fp32_params"):
        stored = (extra.get(key) or {}).items()
        weights.update((name, each) for name, each in stored if name in weights)
    return weights


def _distinct_steps(request: FairseqRequest) -> Iterator[Any]:
    """One at a time, and without the likes of checkpoint_last.pt, which repeat another."""
    seen = set()
    for path in request["steps"]:
        saved = load_restricted(path)
        history = saved.get("optimizer_history") or [{}]
        floats = {name: each for name, each in saved["model"].items() if _is_float(each)}
        sums = (zlib.crc32(mapped.bytes_of(floats[name])) for name in sorted(floats))
        if (step := (history[-1].get("num_updates"), *sums)) not in seen:
            seen.add(step)
            yield saved


def _mean(steps: Iterator[Any]) -> Any:
    total, count = next(steps).copy(), 1
    floats = [name for name, value in total.items() if _is_float(value)]
    for name in floats:  # copied, since tied weights share their memory
        wide = torch.promote_types(total[name].dtype, torch.float32)
        total[name] = mapped.copy_in(spill.current, total[name], wide)
    for weights in steps:
        count += 1
        for name in floats:
            total[name] += weights[name].detach()
    for name in floats:
        total[name] /= count
    return total


def _is_float(value: Any) -> bool:
    return bool(torch.is_tensor(value) and value.is_floating_point())
