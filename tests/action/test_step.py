import json
import re
from pathlib import Path

import pytest
import yaml

import hubport
from hubport.action.caches import caches
from hubport.action.inputs import Inputs
from hubport.action.runner import MAX_SUMMARY_BYTES
from hubport.action.step import main, report
from tests.conftest import ROOT

HOSTILE = "x\n::warning::y\r::warning::z 100% <img src=a> [b](c) |"


def commands_in(log):
    """The lines that a runner would obey."""
    guarded = r"^::stop-commands::(\w+)$.*?^::\1::$"
    obeyed = re.sub(guarded, "", log, flags=re.DOTALL | re.MULTILINE)
    return [line for line in obeyed.splitlines() if line.lstrip().startswith("::")]


def test_an_unverified_model_is_published_with_a_warning(runner, hub, example, capfd, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    flags = "--no-verify --allow-unverified --license 'mit'"
    runner.give(command="publish", model="acme/a", from_=example, args=flags, hf_token=hub.token)

    assert main() == 0

    outputs = runner.outputs
    assert outputs["verdict"] == "unverified"
    assert outputs["pr-url"] == f"{hub.url}/acme/a/discussions/1"
    assert outputs["commit"] == hub.commits("acme/a", "refs/pr/1")[-1].oid
    assert "**Verdict: unverified.**" in runner.summary
    assert Path(outputs["report"], "report.md").read_text() == runner.summary
    unverified, aliases = commands_in(capfd.readouterr().out)
    assert unverified.startswith("::warning title=acme/a::The model was not compared")
    assert aliases.startswith("::warning title=acme/a::")
    assert "<unk>" in aliases


def test_an_error_cannot_speak_to_the_runner(runner, capfd):
    runner.give(command="convert", from_=HOSTILE, out="out")

    assert main() == 3

    [annotation] = commands_in(capfd.readouterr().out)
    assert annotation.startswith("::error title=hubport::x%0A::warning::y\\r::warning::z 100%25")
    assert r"&lt;img src=a> \[b\](c) \|" in runner.summary
    assert runner.outputs["verdict"] == ""


def test_a_failed_comparison_is_reported_as_plain_text_and_fits(runner, example):
    model = hubport.inspect(example).model_dump(mode="json")
    checks = [{"name": HOSTILE, "passed": False, "detail": "é" * 300}] * 2000
    parity = {"reference": "fairseq", "device": "cpu", "checks": checks}
    error = {"message": "parity failed", "hint": None}

    report(Inputs.read(), {"verdict": "failed", "model": model, "parity": parity, "error": error})

    assert runner.outputs["verdict"] == "failed"
    assert "| **failed** |" in runner.summary
    assert "<img" not in runner.summary
    assert len(runner.summary.encode()) <= MAX_SUMMARY_BYTES
    assert "cut short" in runner.summary[-100:]
    assert Path(runner.outputs["report"], "report.md").read_text().count("**failed** |") == 2000


@pytest.mark.parametrize(
    ("second", "worst"),
    [
        ({"verdict": "passed"}, "passed"),
        ({"verdict": "unverified"}, "unverified"),
        ({"error": {"message": "refused", "hint": None}}, ""),
    ],
)
def test_several_models_have_the_worst_verdict(runner, second, worst):
    first = {"repo": "acme/a", "verdict": "passed", "pr_url": "https://hub/a", "commit": "1a"}

    report(Inputs.read(), {"models": [first, {"repo": "acme/b", **second}]})

    assert (runner.outputs["verdict"], runner.outputs["pr-url"]) == (worst, "https://hub/a")


def test_a_bad_flag_is_an_annotation(runner, capfd):
    runner.give(command="list", args="--no-such-flag")

    assert main() == 2
    assert commands_in(capfd.readouterr().out)[0].startswith("::error ")


def test_list_gives_a_matrix_and_refuses_an_empty_one(runner):
    runner.give(command="list", config="lab.yaml")
    Path("lab.yaml").write_text("version: 1\nmodels: {acme/a: {runs-on: [gpu, big]}}")
    assert main() == 0
    [entry] = json.loads(runner.outputs["matrix"])["include"]
    assert (entry["model"], entry["runs-on"]) == ("acme/a", ["gpu", "big"])

    Path("lab.yaml").write_text("version: 1")
    assert main() == 2
    assert "lab.yaml lists no models" in runner.summary


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"command": "delete"}, "choose from"),
        ({"command": "publish", "model": "--direct"}, "not a Hub repo"),
        ({"command": "publish", "args": "'"}, "cannot be split"),
        ({"command": "publish", "oidc": "true"}, "oidc needs the input model"),
        ({"command": "publish", "oidc": "yes"}, "not true or false"),
        ({"command": "tag", "release": "v1", "dry_run": "true"}, "no dry run"),
        ({"command": "convert", "model": "acme/a"}, "needs the input out"),
        ({"command": "push", "model": "acme/a", "from_": ROOT / "examples/xlmr"}, "convert wrote"),
    ],
)
def test_bad_inputs_are_named(runner, hub, inputs, cause):
    runner.give(**inputs)

    assert main() == 2
    assert cause in runner.summary
    assert hub.calls == []


def test_inputs_become_arguments_and_variables(runner, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "the job's")
    runner.give(command="verify", model="acme/a", args="--pr $(id)", oidc="true", release="v1")

    inputs = Inputs.read()

    assert inputs.arguments() == ["verify", "--json", "--pr", "$(id)", "acme/a"]
    expected = {"HF_TOKEN": "the job's", "HF_OIDC_RESOURCE": "acme/a", "HUBPORT_RELEASE": "v1"}
    assert expected.items() <= inputs.environment().items()


@pytest.mark.parametrize(
    ("ref", "mode"),
    [("heads/trunk", "save"), ("tags/v1", "restore"), ("pull/1/merge", "restore")],
)
def test_only_a_run_on_the_default_branch_saves_a_cache(runner, monkeypatch, ref, mode):
    Path("event.json").write_text('{"repository": {"default_branch": "trunk"}}')
    variables = {"HUBPORT_CACHE": "cache", "GITHUB_EVENT_PATH": "event.json"}
    for name, value in (variables | {"GITHUB_REF": f"refs/{ref}"}).items():
        monkeypatch.setenv(name, value)

    assert caches(Inputs.read())["mode"] == mode


def test_a_report_that_cannot_be_written_fails_no_publish(runner, monkeypatch, capfd):
    monkeypatch.setenv("RUNNER_TEMP", "absent")

    report(Inputs.read(), {"verdict": "passed", "changed": True, "pr_url": "https://hub/a"})

    assert runner.outputs["pr-url"] == "https://hub/a"
    assert "::warning title=hubport::The report could not" in capfd.readouterr().out


def test_every_input_and_output_is_documented():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    workflow = yaml.safe_load((ROOT / ".github/workflows/publish.yml").read_text())
    call = workflow[True]["workflow_call"]  # YAML reads `on` as true
    names = [*action["inputs"], *action["outputs"], *call["inputs"], *call["secrets"]]

    page = (ROOT / "docs/action.md").read_text()

    assert [name for name in names if f"`{name}`" not in page] == []
