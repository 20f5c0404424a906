"""What the tests of fairseq's families share."""

import shutil
from argparse import Namespace

import torch

from hubport import verify
from tests.tampering import editing_json, editing_weights

CHECKPOINT = "checkpoint_best.pt"
SETTINGS = "generation config"


def assert_keeps_the_save_dir_back(folder):
    assert [
        path.name for path in folder.rglob("*.*") if b"secret-project" in path.read_bytes()
    ] == []


def checks_of(checked):
    return {check.name for check in checked.manifest.parity.checks}


def failures_with(plant, folder, copy):
    """The checks that fail against the recorded outputs, once a fault is planted in a copy."""
    plant(shutil.copytree(folder, copy))
    return [check.name for check in verify(copy).report.checks if not check.passed]


def with_options(source, folder, **options):
    shutil.copytree(source, folder)
    state = torch.load(folder / CHECKPOINT, weights_only=False)
    for section in (state["cfg"]["model"], state["cfg"]["task"]):
        (vars(section) if isinstance(section, Namespace) else section).update(options)
    torch.save(state, folder / CHECKPOINT)
    return folder


def changing(name, **values):
    def change(folder):
        with editing_json(folder / name) as content:
            content.update(values)

    return change


def generating_with(**values):
    return changing("generation_config.json", **values)


def swapping(first, second):
    def swap(folder):
        with editing_weights(folder) as tensors:
            one, other = (next(n for n in tensors if n.endswith(end)) for end in (first, second))
            tensors[one], tensors[other] = tensors[other], tensors[one]

    return swap
