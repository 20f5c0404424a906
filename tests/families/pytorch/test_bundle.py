import argparse
import datetime
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import hubport
from hubport import Delivery, Recipe, SourceError, UsageError, convert, load_model, verify
from hubport.testing import check_family
from tests.families.pytorch.bundle_model import Larger, Sampler, Smaller
from tests.tampering import editing_json, editing_weights

MODULE = "tests.families.pytorch.bundle_model"
PROVED = Recipe(model_class=f"{MODULE}:Sampler", inputs=f"{MODULE}:inputs")
KWARGS = {"sizes": (5, 4), "noise": None, "options": {"z": [(1, ("é", 0.5)), []], "a": ()}}
HARMLESS = {
    "Sampler ties it to project.weight, which is loaded over it.": [r"embed\.weight\[\d\]"],
    "Sampler only stores its options, so no output depends on them.": [
        "config.json:/options(/.*)?",
        r"bundle.json:/tuples/\d/3",
    ],
    "There is one version so far, and nothing reads it.": ["bundle.json:/format_version"],
}
METADATA = {
    "args": argparse.Namespace(data="/home/someone/secret", shape=(1, 2)),
    "date": datetime.datetime(2024, 3, 11, 9, 41),
    "epoch": 3,
}


@pytest.fixture(scope="module")
def model():
    model = Sampler(**KWARGS)
    model(torch.arange(5))  # moves the running statistics
    return model.eval()


@pytest.fixture
def saved(model, tmp_path):
    def saved(**entries):
        bundle = {"init_kwargs": KWARGS, "model_state_dict": model.state_dict(), **METADATA}
        torch.save(bundle | entries, tmp_path / "model.pt")
        return tmp_path / "model.pt"

    return saved


def assert_same(loaded, model):
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_converts_without_the_class_and_keeps_the_metadata_back(cli, saved, model, out):
    run = cli("convert", saved(), out, "--json", "--max-shard-size", "10B")

    assert (run.status, run.json["verdict"]) == (0, "unverified")
    assert "args (argparse.Namespace)" in run.stderr
    torch.testing.assert_close(load_file(out / "model.safetensors"), dict(model.state_dict()))
    assert json.loads((out / "config.json").read_text()) == json.loads(json.dumps(KWARGS))
    assert not any(b"secret" in file.read_bytes() for file in out.iterdir())


def test_metadata_is_published_by_key(saved, out):
    manifest = convert(saved(), out, Recipe(metadata=["date", "args"]))

    assert manifest.model.left_out == ["epoch (int)"]
    assert hubport.load_metadata(out) == {
        "date": "2024-03-11T09:41:00",
        "args": vars(METADATA["args"]),
    }
    with pytest.raises(UsageError, match="it has args, date, epoch"):
        convert(saved(), out, Recipe(metadata=["epochs"]))


def test_what_json_cannot_hold_is_refused_by_key(saved, out):
    kwargs = {"act": torch.nn.ReLU(), "by_layer": {1: "a"}, "deep": [{"limit": float("inf")}]}

    with pytest.raises(SourceError) as refusal:
        convert(saved(init_kwargs=kwargs), out)

    assert "init_kwargs['act'] is torch.nn.modules.activation.ReLU" in str(refusal.value)
    assert "init_kwargs['by_layer'] has the key 1" in str(refusal.value)
    assert "init_kwargs['deep'][0]['limit'] is inf" in str(refusal.value)


def test_any_name_and_a_torch_size_survive(saved, out):
    kwargs = {"origin": torch.Size([2, 3]), "dtype": None}

    class Plain(torch.nn.Module):
        def __init__(self, **given):
            super().__init__()
            self.given = given

    convert(source := saved(init_kwargs=kwargs, model_state_dict={"x": torch.ones(1)}), out)

    for location in (source, out):
        assert load_model(Plain, location, allow_unexpected=True).given == kwargs


def test_the_class_proves_the_folder_and_planted_faults_fail(saved, tmp_path):
    checked = check_family(source := saved(), tmp_path, PROVED, mutants=None, harmless=HARMLESS)
    assert "Sampler(" in checked.printed
    out = checked.folder

    def first_failure(folder):
        return verify(folder, source, PROVED).report.first_failure.name

    with editing_weights(unused := shutil.copytree(out, tmp_path / "unused")) as tensors:
        tensors["unused"] += 1
    assert first_failure(unused) == "tensor checksums"
    with editing_weights(missing := shutil.copytree(out, tmp_path / "missing")) as tensors:
        del tensors["project.weight"]
    assert first_failure(missing) == "weights"
    with editing_json(out / "bundle.json") as extras:
        extras["tuples"] = []
    assert first_failure(out) == "output.logits"


def test_the_class_and_the_inputs_may_be_files(cli, saved, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(__file__.replace("test_bundle", "bundle_model"), "lab_code.py")
    np.savez("inputs.npz", ids=np.arange(4))
    flags = ["--class", "./lab_code.py:Sampler", "--inputs", "inputs.npz", "--dtype", "float16"]

    assert cli("convert", saved(), out, *flags, "--json").json["verdict"] == "passed"
    assert str(tmp_path) not in (out / "hubport.json").read_text()


def test_a_class_that_does_not_fit_is_refused(saved, out):
    with pytest.raises(SourceError, match=r"Missing key.*extra\.weight"):
        convert(saved(), out, PROVED.model_copy(update={"model_class": f"{MODULE}:Larger"}))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_class": f"{MODULE}:Sampler"}, "--inputs"),
        ({"inputs": f"{MODULE}:inputs"}, "--class"),
        ({"model_class": "Sampler"}, "module:Class"),
        ({"model_class": "no_such_module:X", "inputs": "x.npz"}, "no_such_module"),
        ({"model_class": f"{MODULE}:Sampler", "inputs": "x.npz"}, "x.npz"),
        ({"also": ["tf"]}, "--also"),
    ],
)
def test_incomplete_options_are_usage_errors(saved, out, options, cause):
    with pytest.raises(UsageError, match=cause):
        convert(saved(), out, Recipe(**options))


def test_a_saved_model_loads_from_a_folder_a_file_and_the_hub(saved, model, out, hub):
    hubport.save_model(model, out, KWARGS, {"epoch": 3})
    hubport.publish("acme/sampler", out, delivery=Delivery(direct=True, allow_unverified=True))

    for location in (out, saved(), "acme/sampler"):
        loaded = load_model(Sampler, location)
        assert_same(loaded, model)
        assert not loaded.training
        assert repr([loaded.sizes, loaded.noise, loaded.options]) == repr(list(KWARGS.values()))
    assert hubport.load_metadata("acme/sampler") == {"epoch": 3}
    assert_same(Sampler.from_pretrained("acme/sampler"), model)
    assert load_model(Sampler, out, device="meta").ban.is_meta


def test_loading_is_strict_unless_told(saved):
    with pytest.raises(SourceError, match=r"lacks: extra\.weight"):
        load_model(Larger, saved())
    with pytest.raises(SourceError, match="no place for unused"):
        load_model(Smaller, saved(), allow_missing=True)

    assert isinstance(load_model(Larger, saved(), allow_missing=True), Larger)
    assert isinstance(load_model(Smaller, saved(), allow_unexpected=True), Smaller)


def test_a_recheck_has_only_the_hashes_and_says_so(saved, out):
    convert(saved(), out, PROVED)
    report = verify(out).report
    assert (report.verdict, report.hashes_only) == (
        "unverified",
        "a bundle cannot run without its class",
    )

    with editing_json(out / "config.json") as config:
        config["noise"] = 1
    assert verify(out).report.first_failure.detail == "the config changed (config.json)"
