"""The workflows that `init` writes, from the event to the Hub, under act."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import hubport
from hubport.cache import cache_folder
from hubport.project import scaffold
from hubport.reference.runtimes import RUNTIMES
from tests.action.rehearsal import ACTION, LAB, TAG
from tests.conftest import ROOT

ACT = ROOT / ".venv/workflow-tools/bin/act"
PROJECT = """
version: 1
defaults:
  license: mit
models:
  acme/fairseq: {from: "release:xlmr.tar.gz"}
  acme/tensorflow: {from: "release:bert.zip", runs-on: gpu}
  acme/colbert: {from: "release:colbert.tar"}
  acme/missing: {from: "release:missing.zip"}
"""
GOOD = ["acme/colbert", "acme/fairseq", "acme/tensorflow"]
ONE_MODEL = "version: 1\nmodels: {acme/fairseq: {from: 'release:xlmr.tar.gz'}}"
PYTHON_THAT_NOTES_ITS_ENVIRONMENT = f"""
env >> "$STAGE/environment-of-${{WITH_COMMAND:-caches}}"
exec "{sys.executable}" "$@"
"""

pytestmark = [
    pytest.mark.xdist_group("act"),
    pytest.mark.skipif(
        not (ACT.exists() or os.environ.get("HUBPORT_TEST_REQUIRE_ACT")),
        reason="needs act, from scripts/install-workflow-tools",
    ),
]


@dataclass
class Outcome:
    stage: Path
    log: str
    status: int
    hub: str
    proposed: dict
    """The hubport.json of each pull request, by repo."""
    secrets: dict

    def report(self, command, repo):
        name = f"hubport-report-{command}-{repo.replace('/', '--')}"
        return (self.stage / "artifacts" / name / "report.md").read_text()

    def commands_with(self, secret):
        noted, token = self.stage.glob("environment-of-*"), self.secrets[secret]
        return {path.name.rpartition("-")[2] for path in noted if token in path.read_text()}


def set_up_repositories(stage, project):
    for path, text in {Path("hubport.yaml"): project, **scaffold.workflows(ACTION)}.items():
        scaffold.create(stage / "lab" / path, text)
    git = ["git", "-C", stage / "lab", "-c", "user.name=lab", "-c", "user.email=lab@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message=Start"], check=True)
    subprocess.run([*git, "remote", "add", "origin", f"https://github.com/{LAB}"], check=True)

    for folder in (".github", "scripts"):
        shutil.copytree(ROOT / folder, stage / "hubport" / folder)
    shutil.copy(ROOT / "action.yml", stage / "hubport")


def set_up_runner(stage):
    """One that has hubport and the runtimes already, since it can reach no package index."""
    programs = {"python-with-hubport": PYTHON_THAT_NOTES_ITS_ENVIRONMENT, "gh": f"echo {TAG}"}
    for name, script in programs.items():
        scaffold.create(stage / "bin" / name, f"#!/bin/sh\n{script}")
        (stage / "bin" / name).chmod(0o755)
    for runtime in RUNTIMES.values():
        runtime.install()
    (stage / "cache").mkdir()
    (stage / "cache/runtimes").symlink_to(cache_folder("runtimes"))


def rehearse(stage, project, event, payload):
    set_up_repositories(stage, project)
    set_up_runner(stage)
    shutil.make_archive(stage / "assets/xlmr", "gztar", ROOT / "examples/xlmr")
    (stage / "event.json").write_text(json.dumps(payload))

    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*isolated, sys.executable, "-m", "tests.action.rehearsal", ACT, stage, event]
    run = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    (stage / "log").write_bytes(run.stdout)
    assert run.returncode == 0, run.stdout.decode()
    return Outcome(stage, run.stdout.decode(), **json.loads((stage / "outcome.json").read_text()))


def pull_request_from(repo):
    return {"number": 1, "pull_request": {"head": {"repo": {"full_name": repo}}}}


@pytest.fixture(scope="module")
def release(forged, tmp_path_factory):
    stage = tmp_path_factory.mktemp("release")
    bert = forged("tf1_research") / "bert"
    colbert = forged("colbert_models") / "bert"
    shutil.make_archive(stage / "assets/bert", "zip", bert)
    shutil.make_archive(stage / "assets/colbert", "tar", colbert)
    payload = {"action": "published", "release": {"tag_name": TAG}}
    return rehearse(stage, PROJECT, "release", payload)


def test_each_model_gets_one_verified_pull_request(release):
    assert sorted(release.proposed) == GOOD, release.log
    for repo, [manifest] in release.proposed.items():
        assert repo.removeprefix("acme/") in manifest["model"]["origin"].lower()
        assert manifest["verdict"] == "passed"
        assert manifest["card"] == {"license": "mit"}
        assert manifest["pulled"]["location"].startswith(f"gh://{LAB}@{TAG}/")


def test_a_bad_model_fails_its_own_jobs_only(release):
    failed = set(re.findall(r"(\w+ acme/[a-z]+).*Failure - ", release.log))

    assert release.status != 0
    assert failed == {"convert acme/missing", "push acme/missing"}
    assert re.search("::error title=acme/missing::.*missing.zip", release.log)
    assert "has no asset missing.zip" in release.report("convert", "acme/missing")


def test_reports_and_outputs_name_the_pull_request(release):
    for repo in GOOD:
        url = f"{release.hub}/{repo}/discussions/1"

        assert f"Pull request: <{url}>" in release.report("push", repo)
        assert f"::set-output:: pr-url={url}" in release.log


def test_only_the_push_job_has_the_write_token(release):
    assert release.commands_with("HF_TOKEN") == {"push"}
    assert release.commands_with("HF_READ_TOKEN") == {"convert"}


def test_each_conversion_has_its_own_two_caches(release):
    keys = (release.stage / "cache-keys").read_text().split()

    assert len(keys) == len(set(keys)) == 2 * 4


def test_a_pull_request_is_a_dry_run_with_the_latest_release(tmp_path):
    outcome = rehearse(tmp_path, ONE_MODEL, "pull_request", pull_request_from(LAB))

    assert (outcome.status, outcome.proposed) == (0, {}), outcome.log
    assert outcome.commands_with("HF_TOKEN") == set()
    report = outcome.report("push", "acme/fairseq")
    assert "Dry run" in report
    assert "Verdict: passed" in report


def test_a_fork_runs_nothing(tmp_path):
    outcome = rehearse(tmp_path, ONE_MODEL, "pull_request", pull_request_from("stranger/lab"))

    assert outcome.status == 0, outcome.log
    assert "Run Main" not in outcome.log


def test_the_weekly_recheck_replays_the_recorded_outputs(example, tmp_path):
    hubport.convert(example, tmp_path / "published")

    outcome = rehearse(tmp_path, ONE_MODEL, "schedule", {})

    assert outcome.status == 0, outcome.log
    assert "passed.** Compared with the recorded outputs" in outcome.report(
        "verify", "acme/fairseq"
    )
