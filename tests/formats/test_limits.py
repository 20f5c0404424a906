"""Small files that ask for a lot meet the stated limits, within a cap on memory and CPU time."""

import argparse
import json
import pickle
import subprocess
import sys

import h5py
import pytest

from tests.conftest import ROOT
from tests.formats.crafting import (
    FLOAT32,
    STRING,
    block,
    bundle_index,
    message,
    shape,
    table,
    torch_zip,
    varint,
)

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS"),
    pytest.mark.xdist_group("limits"),
]

CAPPED = """
import json, os, pathlib, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each thread takes address space
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
from hubport import Recipe, inspect
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        inspect(path, Recipe(metadata=["notes"]))
    except Exception as error:
        print(json.dumps([path.parent.name, type(error).__name__, str(error)]), flush=True)
"""
STORAGE = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nK\x01t"
HUGE = 1 << 40


def pickled(content):
    return "model.pt", lambda path: torch_zip(path, content())


def written(name, content):
    return name, lambda path: path.write_bytes(content())


def safetensors(header):
    return written("model.safetensors", lambda: len(text := header()).to_bytes(8, "little") + text)


def index(content):
    def write(path):
        path.write_bytes(content())
        with path.with_suffix(".data-00000-of-00001").open("wb") as shard:
            shard.truncate(300 << 20)

    return "model.index", write


def doubled(times):
    value = None
    for _ in range(times):
        value = [value, value]
    return value


def namespaces(width, depth):
    value = None
    for _ in range(depth):
        value = argparse.Namespace(**{f"a{number}": value for number in range(width)})
    return value


def view(sizes):
    sizes, strides = (pickle.dumps(tuple(each), 0)[:-1] for each in (sizes, [0] * len(sizes)))
    return b"ctorch._utils\n_rebuild_tensor\n(" + STORAGE + b"QK\0" + sizes + strides + b"tR"


def entry(dtype, sizes, size, *more):
    return message((1, dtype), (2, shape(*sizes)), (5, size), *more)


def declare_chunks(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("vast", (HUGE,), "f4", chunks=(8,))[0] = 1


def copied_often():
    items = b"(" + b"N" * 10_000 + b"l\x85q\0"
    return b"cbuiltins\nlist\nq\1" + items + b"h\1h\0R" * 100_000 + b"."


CASES = {
    "long string": (pickled(lambda: b"\x8e" + HUGE.to_bytes(8, "little")), "268,435,456 bytes"),
    "copies": (pickled(copied_often), "more than 5,000,000 steps"),
    "long integer": (pickled(lambda: pickle.dumps(1 << 20_000)), "more than 1,000 bits"),
    "colliding keys": (
        pickled(lambda: b"(" + b"".join(b"L%d\nN" % (n * (2**61 - 1)) for n in range(99)) + b"d."),
        "a key has more than 64 bits",
    ),
    "deep tuples": (pickled(lambda: b")" + b"\x85" * 50_000 + b"."), "nested more than 100 deep"),
    "cycle": (pickled(lambda: b"]q\0h\0a."), "nested more than 100 deep"),
    "shared lists": (
        pickled(lambda: pickle.dumps(argparse.Namespace(arch=doubled(90)))),
        "unfolds to more than 5,000,000 values",
    ),
    "shared text": (
        pickled(lambda: pickle.dumps(["long" * 100_000] * 100_000)),
        "unfolds to more than 5,000,000 values",
    ),
    "deep config": (
        pickled(lambda: pickle.dumps({"model": {}, "args": namespaces(1, 20)})),
        "nested more than 16 deep",
    ),
    "shared config": (
        pickled(lambda: pickle.dumps({"model": {}, "args": namespaces(50, 7)})),
        "config has more than 1,000,000 values",
    ),
    "shared metadata": (
        pickled(
            lambda: pickle.dumps(
                {"init_kwargs": {}, "model_state_dict": {}, "notes": namespaces(50, 7)}
            )
        ),
        "metadata is nested too deeply, or too large",
    ),
    "many storages": (
        pickled(lambda: STORAGE + b"q\0" + b"h\0Q" * 2_000_000 + b"."),
        "more than 200,000 tensors",
    ),
    "many axes": (pickled(lambda: view([1] * 33) + b"."), "impossible shape"),
    "many expansions": (pickled(lambda: view([1 << 25]) * 3 + b"."), "expands 4 bytes"),
    "long header": (
        written("model.safetensors", lambda: HUGE.to_bytes(8, "little") + b"{}"),
        "header of more than 100,000,000 bytes",
    ),
    "crowded header": (
        safetensors(lambda: b'{"a":[' + b"[]," * 20_000_000 + b"[]]}"),
        "more than 5,000,000 values",
    ),
    "deep header": (safetensors(lambda: b'{"a":' + b"[" * 1_000_000), "header cannot be read"),
    "many names": (
        safetensors(lambda: json.dumps(dict.fromkeys(range(200_001))).encode()),
        "more than 200,000 tensors",
    ),
    "vast tensor": (
        safetensors(
            lambda: b'{"a":{"dtype":"U8","shape":[%d],"data_offsets":[0,%d]}}' % (HUGE, HUGE)
        ),
        "is truncated",
    ),
    "many entries": (
        index(lambda: table(block((n.to_bytes(3), b"") for n in range(200_001)))),
        "more than 200,000 entries",
    ),
    "vast block": (index(lambda: table(varint(HUGE), snappy=True)), "more than 256 MiB"),
    "repeated block": (
        index(lambda: table(bytes(4 << 20) + (1 << 20).to_bytes(4, "little"), listed=20_000)),
        "blocks exceed 256 MiB",
    ),
    "many shards": (index(lambda: bundle_index({}, shards=10_001)), "10,001 data shards"),
    "vast variable": (
        index(lambda: bundle_index({b"a": entry(FLOAT32, [HUGE], 4 * HUGE)})),
        "is truncated",
    ),
    "vast string": (
        index(lambda: bundle_index({b"a": entry(STRING, [], 300 << 20)})),
        "more than 256 MiB of strings",
    ),
    "repeated slice": (
        index(
            lambda: bundle_index(
                {b"a": entry(FLOAT32, [], 0, *[(7, b"")] * 9), b"\0a\0\1\0": entry(FLOAT32, [], 4)}
            )
        ),
        "listed twice",
    ),
    "endless Flax list": (
        written(
            "flax_model.msgpack", lambda: b"\x81\xa1a\xdd\xff\xff\xff\xff" + b"\x80" * 2_000_001
        ),
        "2,000,000 values",
    ),
    "vast dataset": (("model.h5", declare_chunks), "far more data than it could hold"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    home, paths = tmp_path_factory.mktemp("limits"), []
    for case, ((name, write), _) in CASES.items():
        (home / case).mkdir()
        write(path := home / case / name)
        paths.append(path)
    command = [sys.executable, "-c", CAPPED, *paths]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    for path in home.glob("*/*"):
        path.unlink()
    assert run.returncode == 0, run.stdout + run.stderr
    return {case: outcome for case, *outcome in map(json.loads, run.stdout.splitlines())}


@pytest.mark.parametrize("case", CASES)
def test_a_limit_is_met_before_memory_or_time_runs_out(outcomes, case):
    kind, said = outcomes[case]

    assert kind == "SourceError"
    assert CASES[case][1] in said
