"""Fuzzes a hand-written reader: python -m tests.formats.fuzz torch|tensorflow FOLDER [FLAGS]

Needs atheris. FOLDER keeps the corpus and the findings, and FLAGS go to libFuzzer. A finding is
any exception but a refusal, a slow input, or too much memory.
"""

import argparse
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hubport", "pickletools", "zipfile"]):
    from hubport.errors import SourceError
    from tests.formats.reading import read_through, without_checksums


def seed_torch(folder, corpus):
    import numpy as np
    import torch

    from tests.formats.support import LAYOUTS, save

    matrix = torch.arange(6.0).reshape(2, 3)
    views = [matrix, matrix.T, matrix[1:, 1], matrix[0].expand(2, 3), torch.empty(0, 2)]
    kinds = [torch.nn.Parameter(matrix), matrix.bfloat16(), matrix.to(torch.uint16)]
    plain = [argparse.Namespace(lr=np.float32(1)), {(1, "a"): {2}}, b"\xff", 1j, 1 << 70]
    for layout in LAYOUTS:
        for protocol in (1, 2, 5):
            for name, saved in {"views": views, "kinds": kinds, "plain": plain}.items():
                path = corpus / f"{name}-{layout}-{protocol}.pt"
                save(saved, path, layout, pickle_protocol=protocol)


def seed_tensorflow(folder, corpus):
    subprocess.run([sys.executable, "-m", "forge.tensorflow_formats", folder / "made"], check=True)
    for kind in ("plain", "sharded", "partitioned", "saved/variables"):
        [index] = (folder / "made" / kind).glob("*.index")
        shutil.copy(index, corpus / Path(kind).name)
    for kind in ("plain", "sharded", "partitioned"):  # the last is the largest, and stays
        for shard in (folder / "made" / kind).glob("*.data-*"):
            shutil.copy(shard, folder / f"input{shard.suffix}")


TARGETS = {"torch": (seed_torch, "input.pt"), "tensorflow": (seed_tensorflow, "input.index")}


def main(target, folder, *flags):
    (seed, name), folder = TARGETS[target], Path(folder)
    if not (corpus := folder / "corpus").exists():
        corpus.mkdir(parents=True)
        seed(folder, corpus)

    def read(content):
        (folder / name).write_bytes(content)
        with suppress(SourceError):
            read_through(folder / name)

    limits = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=8192", f"-artifact_prefix={folder}/"]
    with without_checksums():
        atheris.Setup([sys.argv[0], str(corpus), *limits, *flags], read)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
