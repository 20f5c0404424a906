"""`scan`, and `publish` on a pattern, against an organisation on the stand-in Hub."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from hubport import Recipe, convert, scan
from hubport.cache import cache_folder
from hubport.hub import allowance
from hubport.pipeline.scanning import MOST_JOBS, batches
from tests.standin_hub.server import HangUpError, refusal
from tests.tampering import editing_json

UNVERIFIED = "--no-verify", "--allow-unverified"
LOADABLE = {"config.json": "{}", "pytorch_model.bin": b"weights", "tf_model.h5": b"weights"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The runtimes stay where they are installed."""
    (root := tmp_path / "cache").mkdir()
    (root / "runtimes").symlink_to(cache_folder("runtimes"))
    monkeypatch.setenv("HUBPORT_CACHE", str(root))
    monkeypatch.chdir(tmp_path)
    return root


@pytest.fixture
def stranded(example):
    return {path.name: path for path in example.iterdir()}


def keras(model_type, **config):
    return {
        "tf_model.h5": b"weights",
        "config.json": json.dumps({"model_type": model_type, **config}),
    }


def downloads(hub):
    """Has each request for a file's content noted, by the file's name."""
    names = []
    hub.intercept(
        "resolve", lambda r, proceed: names.append(r.path.split("/")[-1]) or proceed(), times=10_000
    )
    return names


def test_scan_tells_what_converts_from_listings_and_small_files(cli, hub, stranded):
    repos = {
        "fine": LOADABLE,
        "bert": keras("bert"),
        "rag": keras("rag"),
        "remote": keras("bert", auto_map={"AutoModel": "ours.Model"}),
        "gguf": {"model.gguf": b"weights"},
        **dict.fromkeys(("xlmr", "asked", "declined"), stranded),
    }
    for name, files in repos.items():
        hub.seed(f"acme/{name}", files)
    cli("publish", "acme/asked", "acme/declined", *UNVERIFIED)
    hub.close("acme/declined", 1)
    fetched = downloads(hub)

    found = {each.repo[5:]: (each.converts, each.pull_request) for each in scan("acme")}

    assert found == {
        "bert": ("yes", None),
        **dict.fromkeys(("rag", "remote", "gguf"), ("no", None)),
        "xlmr": ("perhaps", None),
        "asked": ("perhaps", "open"),
        "declined": ("perhaps", "closed"),
    }
    assert set(fetched) == {"config.json"}
    assert cli("scan", "acme", "--json").json == {
        "include": [{"batch": 1, "models": "acme/bert acme/xlmr"}]
    }
    assert cli("publish", "acme/de*", *UNVERIFIED, "--json").json["models"][0]["state"] == "skipped"
    assert cli("publish", "acme/de*", *UNVERIFIED, "--again", "--json").json["models"][0]["changed"]


def test_a_pattern_leaves_a_colleagues_pull_request_alone(cli, hub, stranded, monkeypatch):
    hub.seed("acme/xlmr", stranded)
    cli("publish", "acme/*", *UNVERIFIED)
    monkeypatch.setenv("HF_TOKEN", hub.add_user("colleague"))

    [result] = cli("publish", "acme/*", *UNVERIFIED, "--json").json["models"]

    assert result["message"].startswith(f"skipped: {hub.user} has opened")
    assert len(hub.pull_requests("acme/xlmr")) == 1


def test_a_tokenizer_that_version_5_misreads_is_repaired_in_place(cli, hub, tf1_checkpoint, out):
    """T5's class builds its steps anew, and so would ignore this normalizer."""
    convert(tf1_checkpoint("t5"), out, Recipe(verify=False))
    with editing_json(out / "tokenizer_config.json") as config:
        config["tokenizer_class"] = "T5Tokenizer"
    with editing_json(out / "tokenizer.json") as tokenizer:
        tokenizer["normalizer"] = {"type": "Lowercase"}
    torch.save(load_file(out / "model.safetensors"), out / "model.pt")
    left = ("model.safetensors", "hubport.json", "README.md")
    hub.seed("acme/t5", {path.name: path for path in out.iterdir() if path.name not in left})

    run = cli("publish", "acme/t5", *UNVERIFIED, "--json")

    assert "tokenizer_config.json" in run.json["updated"]
    repaired = AutoTokenizer.from_pretrained("acme/t5", revision="refs/pr/1")
    assert repaired("THE HOUSE") == repaired("the house")


@pytest.mark.parametrize("count", [1, 200, 2560, 2561, 9999])
def test_the_matrix_holds_every_repo_within_githubs_limit(count):
    repos = [f"acme/{n}" for n in range(count)]

    assert len(jobs := batches(repos)) <= MOST_JOBS
    assert [repo for job in jobs for repo in job] == repos


def test_a_sweep_of_200_repos_survives_a_429_a_failure_and_a_kill(cli, hub, stranded, cache):
    needy = [f"acme/model-{n:03}" for n in (7, 75, 130, 199)]
    for number in range(200):
        repo = f"acme/model-{number:03}"
        hub.seed(repo, stranded if repo in needy else LOADABLE)
    hub.seed("acme/model-050", {"pytorch_model.bin": None, "tf_model.h5": b"damaged"})
    hub.seed("acme/unmatched", stranded)
    limited = refusal(429, "Too many requests", headers={"RateLimit": '"api";r=0;t=0'})
    hub.intercept("list_models", lambda _, proceed: proceed())
    hub.intercept("list_models", lambda *_: limited)
    committed = threading.Event()

    def commit_unanswered(_, proceed):
        proceed()
        committed.set()
        sweep.wait()
        raise HangUpError

    hub.intercept("commit", lambda _, proceed: proceed())
    hub.intercept("commit", commit_unanswered)
    command = [sys.executable, "-m", "hubport", "publish", "acme/model-*"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as sweep:
        while not committed.wait(0.2):
            assert sweep.poll() is None
        os.killpg(sweep.pid, signal.SIGKILL)

    run = cli("publish", "acme/model-*", "--json")

    assert run.status == 3
    results = {each["repo"]: each for each in run.json["models"]}
    assert [repo for repo, each in results.items() if "error" in each] == ["acme/model-050"]
    assert [results[repo]["changed"] for repo in needy] == [False, False, True, True]
    assert all(results[repo]["verdict"] == "passed" for repo in needy)
    opened = Counter(repo for repo in hub.repos for _ in hub.pull_requests(repo))
    assert opened == dict.fromkeys(needy, 1)
    assert not [*cache.glob("hub/*"), *(hub.home / "hub").rglob("*.pt")]

    fetched, hub.calls = downloads(hub), []
    again = cli("publish", "acme/model-*", "--json")

    assert not any(each.get("changed") for each in again.json["models"])
    assert "model.pt" not in fetched
    assert hub.calls.count("whoami") == 1


def test_a_repo_is_converted_again_only_for_another_source_or_other_options(cli, hub, stranded):
    hub.seed("acme/xlmr", stranded)

    def converts(*flags):
        run = cli("publish", "acme/xlmr", *UNVERIFIED, *flags)
        assert run.status == 0, run.stderr
        return "Reading the checkpoint" in run.stderr

    assert [converts(), converts(), converts("--again")] == [True, False, True]
    assert [converts("--license", "mit"), converts("--license", "mit")] == [True, False]
    hub.merge("acme/xlmr", 1)
    assert not converts("--license", "mit")
    hub.seed("acme/xlmr", {"dict.txt": stranded["dict.txt"].read_text() + "\n"})
    assert converts("--license", "mit")


def test_it_waits_before_the_allowance_is_spent(hub, monkeypatch):
    hub.seed("acme/bert", keras("bert"))
    waits = []
    monkeypatch.setattr(allowance.time, "sleep", waits.append)

    def nearly_spent(_, proceed):
        (reply := proceed()).headers["RateLimit"] = '"api";r=3;t=120'
        return reply

    hub.intercept("list_models", nearly_spent)
    scan("acme")

    assert [round(wait, -1) for wait in waits] == [120]


def test_a_pattern_that_matches_nothing_is_an_error(cli, hub):
    hub.seed("acme/fine", LOADABLE)

    assert "no model on the Hub matches acme/x*" in cli("publish", "acme/x*").stderr
    assert cli("publish", "acme/f*").status == 0
