import shutil
from pathlib import Path

import pytest
import yaml

import hubport
from hubport.project import scaffold

WORKFLOWS = [f".github/workflows/hubport-{name}.yml" for name in ("dry-run", "recheck", "release")]


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_file_holds_the_flags_and_converts(cli, example):
    flags = ["--task", "feature-extraction", "--language", "no", "--set", "layer_norm_eps=1e-5"]

    run = cli("init", example, "--model", "acme/a", *flags, "--no-verify", "--json")

    assert run.json["written"] == ["hubport.yaml", *WORKFLOWS]
    assert f"becomes {run.json['model']['architecture']}" in Path("hubport.yaml").read_text()
    assert hubport.Project.load().job("acme/a").recipe == hubport.Recipe(
        task="feature-extraction",
        set={"layer_norm_eps": 1e-5},
        verify=False,
        card=hubport.CardOptions(language=["no"]),
    )
    assert cli("convert", "--model", "acme/a", "out").status == 0


def test_it_finds_the_checkpoint_and_guesses_neither_licence_nor_repo(cli, example, lab):
    shutil.copytree(example, lab / "weights")
    (lab / "LICENSE").write_text("MIT License")

    run = cli("init")

    assert yaml.safe_load(Path("hubport.yaml").read_text())["models"] == {
        scaffold.REPO_PLACEHOLDER: {"from": "."}
    }
    assert "--action fills them in" in " ".join(run.stderr.split())
    assert "line 4: <org>/<model> is not a Hub repo" in cli("list").stderr


def test_without_a_checkpoint_the_entry_is_an_example(cli):
    run = cli("init", "--model", "acme/a", "--license", "mit", "--action", "lab/port@v1.2")

    job = hubport.Project.load().job("acme/a")
    assert (job.source, job.recipe.card.license) == (scaffold.EXAMPLE_SOURCE, "mit")
    assert "only an example" in run.stderr
    for text in (Path(path).read_text() for path in WORKFLOWS):
        assert "uses: lab/port" in text
        assert "@v1.2\n" in text
        assert "OWNER" not in text


@pytest.mark.parametrize("flags", [[], ["--one-job"]])
def test_the_jobs_are_the_labs_own_so_that_they_may_use_its_runners(cli, flags):
    """GitHub gives a called workflow self-hosted runners only if the two have one owner."""
    cli("init", *flags)

    for text in (Path(path).read_text() for path in WORKFLOWS):
        jobs = yaml.safe_load(text)["jobs"].values()
        assert all(job["steps"][-1]["uses"] == scaffold.ACTION_PLACEHOLDER for job in jobs)
        assert any("matrix.runs-on" in job["runs-on"] for job in jobs)


def test_the_job_that_converts_has_no_write_token(cli):
    cli("init")

    jobs = yaml.safe_load(Path(WORKFLOWS[2]).read_text())["jobs"]

    assert {name for name, job in jobs.items() if "HF_TOKEN" in str(job)} == {"preflight", "push"}


def test_nothing_is_overwritten(cli, example):
    for path in ("hubport.yaml", WORKFLOWS[0]):
        scaffold.create(Path(path), "mine")

    run = cli("init", example, "--json")

    assert run.json == {"written": WORKFLOWS[1:], "kept": ["hubport.yaml", WORKFLOWS[0]]}
    assert [Path(path).read_text() for path in run.json["kept"]] == ["mine", "mine"]
    assert "was not added" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["absent.pt"], 3), (["--action", "acme"], 2), (["--model", "a"], 2), (["--license=MIT"], 2)],
)
def test_after_a_refusal_nothing_is_written(cli, lab, arguments, status):
    assert cli("init", *arguments).status == status
    assert list(lab.iterdir()) == []


def test_a_signature_stays_out_of_the_file(cli):
    run = cli("init", "release:a.zip", "--tokenizer", "https://me:secret@127.0.0.1/v.txt?s=secret")

    assert "https://127.0.0.1/v.txt\n" in Path("hubport.yaml").read_text()
    assert "secret" not in Path("hubport.yaml").read_text()
    assert "may be secret" in run.stderr


def test_a_name_from_the_checkpoint_cannot_add_an_option(example):
    model = hubport.inspect(example).model_copy(update={"unproved": ["x\n    class: evil:Class"]})

    text = scaffold.project_file("acme/a", "a.pt", hubport.Recipe(), model)

    assert yaml.safe_load(text)["models"] == {"acme/a": {"from": "a.pt"}}


@pytest.mark.parametrize(
    "text",
    [
        "version: 1\r\nmodels:\r\n    acme/a:  # ours\r\n        from: a\r\n"
        "\r\n# Shared\r\ndefaults:\r\n  license: mit",
        "version: 1\nmodels:\n",
        "version: 1\n",
    ],
)
def test_a_model_is_added_to_a_file_whose_lines_stay(cli, example, text):
    (path := Path("hubport.yaml")).write_bytes(text.encode())
    before = hubport.Project.load().models

    assert cli("init", example, "--model", "acme/b").status == 0

    assert list(hubport.Project.load().models) == [*before, "acme/b"]
    lines = iter(path.read_bytes().decode().splitlines(keepends=True))
    assert all(any(new.startswith(old) for new in lines) for old in text.splitlines(keepends=True))
    assert "has acme/b already" in cli("init", example, "--model", "acme/b").stderr
