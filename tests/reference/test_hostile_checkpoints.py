"""A checkpoint that would run something runs nothing in a reference worker.

What it would run makes a folder, the marker, in the test's own.
"""

import os
import shutil
from collections import OrderedDict
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertModel

from hubport import Recipe, SourceError
from hubport.families.fairseq.language_model.reference import _tagged_task
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import run_original
from hubport.progress import SILENT
from hubport.reference.workers.fairseq.strings import without_lookups
from hubport.reference.workers.serve import RefusedError
from hubport.reference.workers.torch_loading import load_restricted, plain
from tests.families.pytorch.bundle_model import Sampler
from tests.formats.support import Call

COLBERT = "colbert_models"


def colbert_dnn(folder, forged):
    made = forged(COLBERT)
    recipe = Recipe(tokenizer=[str(made / "v1-base")])
    return folder / "colbert.dnn", torch.load(made / "v1/colbert.dnn"), recipe


def colbert_bin(folder, forged):
    shutil.copytree(forged(COLBERT) / "bert", folder, dirs_exist_ok=True)
    state = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    return folder / "pytorch_model.bin", state, Recipe()


def bundle(folder, _):
    module = Sampler.__module__
    recipe = Recipe(model_class=f"{module}:Sampler", inputs=f"{module}:inputs")
    saved = {"init_kwargs": {}, "model_state_dict": Sampler().state_dict()}
    return folder / "model.pt", saved, recipe


def transformers_bin(folder, _):
    sizes = {"vocab_size": 20, "hidden_size": 8, "intermediate_size": 8}
    config = BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    config.architectures = ["BertModel"]
    config.save_pretrained(folder)
    return folder / "pytorch_model.bin", BertModel(config).state_dict(), Recipe(tokenizer=["none"])


@pytest.mark.parametrize("make", [colbert_dnn, colbert_bin, bundle, transformers_bin])
def test_a_pickled_call_is_not_made(forged, tmp_path, make):
    (folder := tmp_path / "source").mkdir()
    path, saved, recipe = make(folder, forged)
    saved, marker = OrderedDict(saved), tmp_path / "ran"
    saved.note = Call(os.mkdir, str(marker))  # as an attribute, which no plan objects to
    torch.save(saved, path)

    with run_original(plan(path, recipe), SILENT) as original:
        assert original.recording.batches

    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()


def test_fairseq_evaluates_no_program_and_looks_nothing_up(example, tmp_path):
    saved, marker = load_restricted(str(example / "model.pt")), tmp_path / "ran"
    config = plain(saved["cfg"])
    config["model"] = {
        **vars(config["model"]),
        "data": "${env:NO_SUCH_VARIABLE}",  # a lookup would fail before the model is built
        "encoder_xformers_att_config": f"__import__('os').mkdir({str(marker)!r})",
    }
    torch.save({"cfg": config, "model": saved["model"]}, tmp_path / "model.pt")
    # Past the converter, so that the worker's own guard is what holds.
    output = plan(example, Recipe())
    reference = output.conversion.reference
    request = {**reference.request, "checkpoint": tmp_path / "model.pt"}
    conversion = replace(output.conversion, reference=replace(reference, request=request))

    with (
        run_original(replace(output, conversion=conversion), SILENT) as original,
        pytest.raises(SourceError, match=r"__import__.* would run as code"),
    ):
        original.worker.wait()
    assert not marker.exists()


def test_only_links_within_a_fairseq_config_are_left_to_resolve():
    config = {"model": {"length": "${task.length}", "data": ["$${env:HOME}/a", "5$", 5]}}

    assert without_lookups(config) == {
        "model": {"length": "${task.length}", "data": ["{env:HOME}/a", "5$", 5]}
    }


def test_a_language_is_no_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(RefusedError, match="is a path"):
        _tagged_task("dict.txt", str(tmp_path / "made"))
    assert not (tmp_path / "made").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_torchscript_program_is_not_loaded(tmp_path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(str(tmp_path / "model.pt"))

    with pytest.raises(ValueError, match="TorchScript"):
        load_restricted(str(tmp_path / "model.pt"))
