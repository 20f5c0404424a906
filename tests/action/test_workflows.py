"""The workflows that `init` writes, and the reusable one, from the event to the Hub, under act."""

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
from tests.action import bare_runner
from tests.action.conftest import TOOLS
from tests.action.github import LAB, TAG, git, move_to_lfs
from tests.action.rehearsal import ACTION
from tests.conftest import ROOT

ACT = TOOLS / "act"
PROJECT = """
version: 1
defaults:
  license: mit
models:
  acme/fairseq: {from: weights/xlmr}
  acme/tensorflow: {from: "release:bert.zip", runs-on: gpu}
  acme/colbert: {from: "release:colbert.tar"}
  acme/missing: {from: "release:missing.zip"}
  acme/damaged: {from: "release:damaged.pt"}
"""
GOOD = ["acme/colbert", "acme/fairseq", "acme/tensorflow"]
ONE_MODEL = "version: 1\nmodels:\n  acme/fairseq: {from: 'release:xlmr.tar.gz'}\n"
RELEASE = ("release", {"action": "published", "release": {"tag_name": TAG}})
CALLER = """
on: {release: {types: [published]}}
jobs:
  publish:
    uses: acme/hubport/.github/workflows/publish.yml@v1
    with: %s
    secrets: inherit
"""
PYTHON_THAT_NOTES_ITS_ENVIRONMENT = f"""
env >> "$STAGE/environment-of-${{WITH_COMMAND:-caches}}"
PYTHONPATH="{ROOT}" exec "{sys.executable}" "$@"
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
    """The hubport.json of each open pull request, by repo."""
    tags: dict
    secrets: dict

    @property
    def artifacts(self):
        return {path.name for path in self.stage.glob("artifacts/*")}

    def jobs(self, with_a_step_of):
        return set(re.findall(rf"/(\w+(?: acme/[a-z]+)?)[-\d ]*\] .*{with_a_step_of} - ", self.log))

    def report(self, command, repo):
        name = f"hubport-report-{command}-{repo.replace('/', '--')}"
        return (self.stage / "artifacts" / name / "report.md").read_text()

    def commands_with(self, secret):
        noted, token = self.stage.glob("environment-of-*"), self.secrets[secret]
        return {path.name.rpartition("-")[2] for path in noted if token in path.read_text()}


def set_up_repositories(stage, project, workflows):
    for path, text in {Path("hubport.yaml"): project, **workflows}.items():
        scaffold.create(stage / "lab" / path, text)
    git(stage / "lab", "init", "--quiet", "--initial-branch=main")
    git(stage / "lab", "add", ".")
    git(stage / "lab", "commit", "--message=Start")
    git(stage / "lab", "tag", TAG)
    git(stage / "lab", "remote", "add", "origin", f"https://github.com/{LAB}")
    bare_runner.copy_action(stage / "hubport")


def set_up_runner(stage):
    """One that has the runtimes already, since it can reach no package index."""
    programs = {"python-with-hubport": PYTHON_THAT_NOTES_ITS_ENVIRONMENT, "gh": f"echo {TAG}"}
    for name, script in programs.items():
        scaffold.create(stage / "bin" / name, f"#!/bin/sh\n{script}")
        (stage / "bin" / name).chmod(0o755)
    for runtime in RUNTIMES.values():
        runtime.install()
    (stage / "cache").mkdir()
    (stage / "cache/runtimes").symlink_to(cache_folder("runtimes"))


def rehearse(stage, project, *events, workflows=None, variables=None):
    """Without `variables`, the runner has hubport installed already."""
    set_up_repositories(stage, project, workflows or scaffold.workflows(ACTION))
    set_up_runner(stage)
    shutil.make_archive(stage / "assets/xlmr", "gztar", ROOT / "examples/xlmr")
    variables = variables or {"HUBPORT_PYTHON": str(stage / "bin/python-with-hubport")}
    (stage / "script.json").write_text(json.dumps({"events": events, "variables": variables}))

    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*isolated, sys.executable, "-m", "tests.action.rehearsal", ACT, stage]
    run = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert run.returncode == 0, run.stdout.decode()
    return [Outcome(stage, **each) for each in json.loads((stage / "outcomes.json").read_text())]


def pull_request_from(repo):
    return "pull_request", {"number": 1, "pull_request": {"head": {"repo": {"full_name": repo}}}}


def by_hand(**inputs):
    return "workflow_dispatch", {"workflow": "hubport-release.yml", "inputs": inputs}


def calling(**inputs):
    return {Path(".github/workflows/caller.yml"): CALLER % json.dumps(inputs)}


@pytest.fixture(scope="module")
def release(forged, tmp_path_factory, request):
    """On a runner with nothing installed. The Fairseq checkpoint is in Git LFS."""
    stage = tmp_path_factory.mktemp("release")
    shutil.make_archive(stage / "assets/bert", "zip", forged("tf1_bert") / "bert")
    shutil.make_archive(stage / "assets/colbert", "tar", forged("colbert_models") / "bert")
    (stage / "assets/damaged.pt").write_bytes(b"\x80 no checkpoint")
    weights = shutil.copytree(ROOT / "examples/xlmr", stage / "lab/weights/xlmr")
    for path in (*weights.glob("*.pt"), *weights.glob("*.model")):
        move_to_lfs(path, stage / "lfs")
    variables = bare_runner.prepare(request.config.cache.mkdir("bare-runner"))
    return rehearse(stage, PROJECT, RELEASE, variables=variables)[0]


def test_each_model_gets_one_verified_pull_request(release):
    assert sorted(release.proposed) == GOOD, release.log
    for repo, [manifest] in release.proposed.items():
        assert repo.removeprefix("acme/") in manifest["model"]["origin"].lower()
        assert manifest["verdict"] == "passed"
        assert manifest["card"] == {"license": "mit"}


def test_the_sources_come_from_the_release_and_from_git_lfs(release):
    [colbert], [fairseq] = (release.proposed[f"acme/{name}"] for name in ("colbert", "fairseq"))

    assert colbert["pulled"]["location"] == f"gh://{LAB}@{TAG}/colbert.tar"
    assert {path.name for path in release.stage.glob("lfs/*")} < {*fairseq["sources"].values()}


def test_a_bad_model_fails_its_own_jobs_only(release):
    assert release.status != 0
    assert release.jobs("Failure") == {"preflight", "convert acme/damaged", "push acme/damaged"}
    assert re.search("::error title=acme/missing::.*has no asset missing.zip", release.log)
    assert "damaged.pt" in release.report("convert", "acme/damaged")


def test_reports_and_outputs_name_the_pull_request(release):
    for repo in GOOD:
        url = f"{release.hub}/{repo}/discussions/1"

        assert f"Pull request: <{url}>" in release.report("push", repo)
        assert f"::set-output:: pr-url={url}" in release.log


def test_a_release_reads_the_cache_and_saves_none(release):
    keys = (release.stage / "caches-to-restore").read_text().split()

    assert len(keys) == len(set(keys)) == 4
    assert not (release.stage / "caches-to-save").exists()


def test_in_one_job_a_model_needs_no_artifact_and_is_converted_once(tmp_path):
    (tmp_path / "storage-is-full").touch()
    events = (RELEASE, RELEASE, by_hand(release=TAG, tag="true"))

    first, second, tagging = rehearse(
        tmp_path, ONE_MODEL, *events, workflows=scaffold.workflows(ACTION, one_job=True)
    )

    assert (first.status, list(first.proposed)) == (0, ["acme/fairseq"]), first.log
    assert "quota has been hit" in first.log
    for later in (second, tagging):
        assert (later.status, later.jobs("Success")) == (0, {"preflight"}), later.log
    assert (second.tags, tagging.tags) == ({"acme/fairseq": []}, {"acme/fairseq": [TAG]})


def test_a_pull_request_is_a_dry_run_with_the_latest_release(tmp_path):
    project = ONE_MODEL + "  acme/next: {from: 'release:next.zip'}"

    [outcome] = rehearse(tmp_path, project, pull_request_from(LAB))

    assert (outcome.status, outcome.proposed) == (0, {}), outcome.log
    assert outcome.commands_with("HF_TOKEN") == set()
    assert re.search("::notice title=acme/next::.*next.zip", outcome.log)
    assert all(name.startswith("hubport-report-") for name in outcome.artifacts)
    report = outcome.report("publish", "acme/fairseq")
    assert "Dry run" in report
    assert "Verdict: passed" in report


def test_a_fork_runs_nothing(tmp_path):
    [outcome] = rehearse(tmp_path, ONE_MODEL, pull_request_from("stranger/lab"))

    assert outcome.status == 0, outcome.log
    assert "Run Main" not in outcome.log


def test_the_weekly_recheck_replays_the_recorded_outputs(example, tmp_path):
    hubport.convert(example, tmp_path / "published")

    [outcome] = rehearse(tmp_path, ONE_MODEL, ("schedule", {}))

    assert outcome.status == 0, outcome.log
    report = outcome.report("verify", "acme/fairseq")
    assert "Verdict: passed" in report
    assert "Compared with the recorded outputs" in report


UNVERIFIED = "version: 1\nmodels: {acme/a: {from: 'release:xlmr.tar.gz', no-verify: true}}"


def test_the_reusable_workflow_keeps_the_write_token_from_the_conversion(tmp_path):
    caller = calling(**{"publish-args": "--allow-unverified"})

    [outcome] = rehearse(tmp_path, UNVERIFIED, RELEASE, workflows=caller)

    assert (outcome.status, list(outcome.proposed)) == (0, ["acme/a"]), outcome.log
    assert outcome.commands_with("HF_TOKEN") == {"list", "push"}
    assert outcome.commands_with("HF_READ_TOKEN") == {"convert"}


def test_a_dry_run_of_the_reusable_workflow_uploads_no_model(tmp_path):
    project = UNVERIFIED.replace("no-verify", "allow-unverified: true, no-verify")

    [outcome] = rehearse(tmp_path, project, RELEASE, workflows=calling(**{"dry-run": True}))

    assert (outcome.status, outcome.proposed) == (0, {}), outcome.log
    assert outcome.commands_with("HF_TOKEN") == set()
    assert outcome.jobs("Success") == {"list", "convert acme/a"}
    assert outcome.artifacts == {"hubport-report-preflight", "hubport-report-publish-acme--a"}
