"""The commands, with the manual's own hubport.yaml."""

import json
import re

import pytest

from tests.conftest import ROOT

UNVERIFIED = ("--no-verify", "--allow-unverified")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/hubport-yaml.md").read_text(), re.S)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "hubport.yaml").write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "hubport.yaml"


def test_publish_needs_only_the_name(cli, hub):
    run = cli("publish", "acme/xlmr", "--direct", *UNVERIFIED)

    assert run.status == 0, run.stderr
    assert (
        "license: apache-2.0\nlanguage:\n- en\n- 'no'"
        in hub.read("acme/xlmr", "README.md").decode()
    )


def test_bare_publish_goes_on_past_a_failure(cli, hub, project):
    project.write_text(project.read_text().replace("from: examples/xlmr", "from: gone", 1))

    run = cli("publish", "--json", *UNVERIFIED)

    failed, published = run.json["models"]
    assert run.status == failed["error"]["exit_status"] == 3
    assert published["pr_url"] == f"{hub.url}/acme/xlmr-encoder/discussions/1"
    assert re.search(r"acme/xlmr +- +error: gone does not exist", run.stderr)
    assert run.json["error"]["message"] == "1 of 2 models were not published"


def test_convert_takes_an_entry_from_anywhere_and_flags_win(cli, project, out, monkeypatch):
    monkeypatch.chdir("/")
    flags = ("--config", project, "--dtype", "float16", "--no-verify", "--json")

    model = cli("convert", "--model", "acme/xlmr-encoder", out, *flags).json["model"]

    assert (model["task"], model["stored_dtypes"]) == ("feature-extraction", ["float16"])
    assert json.loads((out / "hubport.json").read_bytes())["card"] == {"license": "apache-2.0"}


def test_list_is_a_job_matrix(cli):
    assert cli("list", "--json").json["include"] == [
        {"model": "acme/xlmr", "slug": "acme--xlmr"},
        {
            "model": "acme/xlmr-encoder",
            "slug": "acme--xlmr-encoder",
            "runs-on": ["self-hosted", "gpu"],
        },
    ]


def test_the_file_is_read_only_where_it_has_a_say(cli, project):
    assert cli("inspect", "named:vocabulary").status == 0
    project.write_text("version: [")

    assert cli("inspect", "examples/xlmr").status == 0
    assert cli("inspect", "named:vocabulary").status == 2


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("convert", "--model", "acme/xlm", "out"), "did you mean acme/xlmr?"),
        (("convert", "out"), "SOURCE and OUT"),
        (("publish", "--from", "examples/xlmr"), "for one model"),
        (("list", "--config", "other.yaml"), "cannot read other.yaml"),
    ],
)
def test_usage_errors(cli, arguments, said):
    run = cli(*arguments)

    assert run.status == 2
    assert said in run.stderr
