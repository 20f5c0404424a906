"""Replacing an earlier conversion reads it once, and loses no edit that is made meanwhile."""

import os
from contextlib import contextmanager

import pytest

from hubport import Progress, Recipe, UsageError, convert, staging

UNVERIFIED = Recipe(verify=False)


def test_an_earlier_conversion_is_hashed_once(example, out, monkeypatch):
    earlier, hashed, sha256_of = convert(example, out, UNVERIFIED), [], staging.sha256_of
    monkeypatch.setattr(staging, "sha256_of", lambda path: hashed.append(path) or sha256_of(path))

    convert(example, out, UNVERIFIED)

    assert sorted(path.name for path in hashed) == sorted(earlier.files)


def test_an_edit_during_the_run_is_kept_though_size_and_time_stay(example, out):
    convert(example, out, UNVERIFIED)
    weights = out / "model.safetensors"
    before, edited = weights.stat(), weights.read_bytes()[:-4] + b"edit"

    class Editing(Progress):
        @contextmanager
        def step(self, title, total_bytes=None):
            if title == "Writing weights":
                weights.write_bytes(edited)
                os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
            yield lambda _: None

    with pytest.raises(UsageError, match=r"model\.safetensors has changed"):
        convert(example, out, UNVERIFIED, progress=Editing())
    assert weights.read_bytes() == edited
