"""`verify --from` on ports that hubport did not write, and the diagnosis of any failure."""

import json
import shlex
import shutil

import pytest
import torch
from safetensors.torch import load_file

from hubport import ParityError, Recipe, UnprovedError, convert, publish, verify
from tests.tampering import editing_json, editing_weights

pytestmark = pytest.mark.xdist_group("audit")

LAYER = "roberta.encoder.layer.1."
QUERY, KEY = (f"{LAYER}attention.self.{name}.weight" for name in ("query", "key"))


@pytest.fixture(scope="module")
def converted(example, tmp_path_factory):
    convert(example, out := tmp_path_factory.mktemp("audit") / "out", Recipe(verify=False))
    return out


@pytest.fixture
def port(converted, tmp_path):
    """As a script would have left it: with no record, and with a pooler that nothing uses."""
    ignored = shutil.ignore_patterns("hubport*", "README.md")
    folder = shutil.copytree(converted, tmp_path / "port", ignore=ignored)
    with editing_weights(folder) as tensors:
        tensors["roberta.pooler.dense.bias"] = torch.zeros(len(tensors[QUERY]))
    return folder


def pickled(folder, **more):
    """With the names that old versions of transformers gave a norm's parameters."""
    tensors = load_file(folder / "model.safetensors")
    older = {name.replace("LayerNorm.weight", "LayerNorm.gamma"): t for name, t in tensors.items()}
    torch.save(older | more, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


def test_a_right_port_in_a_pickle_passes_and_is_described_as_it_is(cli, hub, port, example):
    stored = sum(tensor.numel() for tensor in load_file(port / "model.safetensors").values())
    hub.seed("acme/port", {path.name: path for path in pickled(port).iterdir()})

    run = cli("verify", f"{hub.url}/acme/port", "--from", example, "--json")

    assert run.status == 0, run.stderr
    assert run.json["verdicts"] == dict.fromkeys(("weights", "config", "tokenizer"), "passed")
    model = run.json["model"]
    assert (model["parameters"], model["dropped"]) == (stored, [])
    assert model["notes"] == ["XLMRobertaForMaskedLM does not use the port's roberta.pooler.dense."]


def test_a_head_that_is_not_compared_fails(port, example):
    report = verify(port, example, Recipe(task="feature-extraction")).report

    assert report.verdicts["weights"] == "failed"
    assert "XLMRobertaForMaskedLM uses lm_head." in report.first_failure.detail


def test_a_class_that_only_sounds_bare_keeps_its_head(forged, out, tmp_path):
    bare = Recipe(verify=False, tokenizer=["none"])
    convert(forged("fairseq_translation") / "marian-joint", source := tmp_path / "source", bare)
    (source / "hubport.json").unlink()
    with editing_weights(shutil.copytree(source, out)) as tensors:
        tensors["final_logits_bias"][0, 5] += 1

    result = verify(out, source)

    assert result.report.causes[0].startswith("final_logits_bias differs")
    assert "--task" not in result.repair


def test_a_pickle_runs_no_code(cli, port, example, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    run = cli("verify", pickled(port, trap=Trap()), "--from", example)

    assert (run.status, (tmp_path / "ran").exists()) == (3, False)
    assert "cannot be audited: pytorch_model.bin is not a plain state dict" in run.stderr


def test_a_tokenizer_that_differs_leaves_the_weights_their_verdict(cli, hub, port, example):
    with editing_json(port / "tokenizer.json") as tokenizer:
        steps = [{"type": "Replace", "pattern": {"String": "Photosynthesis"}, "content": "plants"}]
        tokenizer["normalizer"] = {
            "type": "Sequence",
            "normalizers": [*steps, tokenizer["normalizer"]],
        }
    hub.seed("acme/port", {path.name: path for path in port.iterdir()})

    run = cli("verify", "acme/port", "--from", example, "--json")

    assert run.json["verdicts"] == {"weights": "passed", "config": "passed", "tokenizer": "failed"}
    texts = run.json["parity"]["differing_texts"]
    assert f"the weights match; the tokenizer differs on these {len(texts)} texts" in run.stderr
    assert all(each["original"] != each["converted"] for each in texts)
    assert run.stderr.rstrip().endswith(run.json["repair"])

    repaired = cli(*shlex.split(run.json["repair"])[1:], "--json")
    assert hub.pull_requests("acme/port")[0].title.startswith("Update ")
    assert cli("verify", repaired.json["pr_url"], "--json").json["verdict"] == "passed"


def test_a_wrong_activation_is_named_among_harmless_differences(port, example):
    with editing_json(port / "config.json") as config:
        config.update(hidden_act="relu", initializer_range=0.5)

    report = verify(port, example).report

    assert (report.verdicts["weights"], report.verdicts["config"]) == ("passed", "failed")
    assert report.causes == [
        "hidden_act is 'relu', and the original's is 'gelu', which changes the outputs",
        "initializer_range is 0.5, and the original's is 0.02",
        "the difference at layer 1 starts in "
        "roberta.encoder.layer.0.intermediate.intermediate_act_fn",
    ]


def test_each_wrong_tensor_is_named_with_its_fault(port, example):
    value, output = (f"{LAYER}attention.{name}.weight" for name in ("self.value", "output.dense"))
    with editing_weights(port) as tensors:
        tensors[QUERY], tensors[KEY] = tensors[KEY], tensors[QUERY]
        tensors[value] = tensors[value].T.contiguous()
        tensors[output].normal_(std=0.02, generator=torch.manual_seed(0))

    report = verify(pickled(port), example).report

    assert report.verdicts["weights"] == "failed"
    assert set(report.causes) == {
        f"{KEY} is swapped with {QUERY}",
        f"{value} is transposed",
        f"{output} is freshly initialised: random values with a deviation of 0.02",
        f"the difference at layer 2 starts in {LAYER}attention.self.query",
    }


def test_a_port_in_half_precision_is_held_against_an_original_rounded_alike(port, example):
    with editing_weights(port) as tensors:
        tensors.update({name: tensor.half() for name, tensor in tensors.items()})

    result = verify(port, example)

    assert (result.report.verdict, result.model.rounded_to) == ("passed", "float16")


def test_a_failed_conversion_is_diagnosed_and_kept_but_never_published(hub, example, out, tmp_path):
    recipe = Recipe(set={"hidden_act": "relu"}, keep_failed=(kept := tmp_path / "kept"))

    with pytest.raises(ParityError, match="hidden_act is 'relu', and the original's is 'gelu'"):
        convert(example, out, recipe)

    assert not out.exists()
    assert json.loads((kept / "hubport.json").read_bytes())["parity"]["causes"]
    for source in (kept, kept / "model.safetensors"):
        with pytest.raises(UnprovedError, match="failed parity"):
            publish("acme/model", source)
    assert hub.repos == []
    with editing_json(kept / "config.json") as config:
        config["hidden_act"] = "gelu"
    assert verify(kept, example).report.verdict == "passed"


def test_a_failed_folder_overwrites_nothing(cli, example, out, port):
    run = cli("convert", example, out, "--keep-failed", port)

    assert run.status == 2
    assert "is in use" in run.stderr


def test_the_url_of_another_hub_gets_no_request(cli, hub):
    run = cli("verify", "http://127.0.0.1:9/acme/model/discussions/1")

    assert (run.status, hub.calls) == (2, [])
    assert "HF_ENDPOINT" in run.stderr
