"""The repos of an organisation that transformers 5 cannot load, found without their weights."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal

from huggingface_hub import Discussion, HfApi

from hubport.errors import NetworkError, UsageError
from hubport.family import Screen
from hubport.hub.account import find_account
from hubport.hub.client import ask_hub, refusal_of
from hubport.hub.download import holds_checkpoint, holds_model, source_files
from hubport.hub.pull_request import PullRequest
from hubport.hub.revision import Revision
from hubport.parity.no_code import requests_for_code
from hubport.progress import SILENT, Progress
from hubport.project import Job
from hubport.registry import all_families

MOST_JOBS = 256
"""GitHub's limit for one matrix."""
REPOS_PER_JOB = 10
"""A job spends minutes on installing its runtimes, so it should have more than one repo to do."""
_PATTERN = re.compile(r"(\w[\w.-]*)(?:/([^/]+))?", re.ASCII)

Converts = Literal["yes", "perhaps", "no"]


@dataclass(frozen=True)
class Stranded:
    repo: str
    converts: Converts
    """`perhaps` where only the checkpoint itself can tell."""
    why: str
    pull_request: str | None = None
    """The state of hubport's newest: open, in conflict, closed or merged."""
    pr_url: str | None = None
    pr_author: str | None = None

    @property
    def is_pending(self) -> bool:
        """A pull request that was closed is an answer, and is not asked again."""
        return self.converts != "no" and self.pull_request not in ("open", "closed")


def scan(pattern: str, *, progress: Progress = SILENT) -> list[Stranded]:
    """`pattern` is an organisation or user, or a glob such as `org/bert-*`."""
    if not (found := _PATTERN.fullmatch(pattern)):
        raise UsageError(f"{pattern!r} is neither an organisation nor a pattern such as org/bert-*")
    owner, glob = found[1], (found[2] or "*").lower()
    with progress.step(f"Listing the models of {owner}"):
        listed = ask_hub(f"list the models of {owner}", partial(_list, owner), progress)
    if not (mains := [m for m in listed if fnmatchcase(m.repo.partition("/")[2].lower(), glob)]):
        raise UsageError(
            f"no model on the Hub matches {pattern}",
            hint="check the name; private repos need a token that can read them",
        )
    screens = [family.screen for family in all_families() if family.screen]
    stranded = [main for main in mains if not holds_model(main.files)]
    with progress.step(f"Looking at {len(stranded)} of {len(mains)} repos"):
        return [_look_at(main, screens, progress) for main in stranded]


def reason_to_skip(stranded: Stranded, job: Job, progress: Progress) -> str | None:
    """Why a pattern leaves a repo alone. An open pull request of our own may need a commit."""
    if stranded.converts == "no" and not job.source:
        return stranded.why
    if job.delivery.again:
        return None
    if stranded.pull_request == "closed":
        return f"{stranded.pr_url} was closed; --again asks anew"
    if stranded.pull_request == "open":
        account = ask_hub("find the token's owner", find_account, progress)
        if not (account and account.name in (None, stranded.pr_author)):
            return f"{stranded.pr_author} has opened {stranded.pr_url}; --again opens another"
    return None


def batches(repos: Sequence[str]) -> list[list[str]]:
    """For the jobs of one matrix."""
    size = max(REPOS_PER_JOB, -(-len(repos) // MOST_JOBS))
    return [list(repos[start : start + size]) for start in range(0, len(repos), size)]


def _list(owner: str, api: HfApi) -> list[Revision]:
    models = api.list_models(author=owner, expand=["private", "sha", "siblings"])
    mains = {
        each.id: Revision(
            api,
            each.id,
            each.sha,
            bool(each.private),
            {f.rfilename: f for f in each.siblings or ()},
        )
        for each in models
    }
    return [mains[repo] for repo in sorted(mains)]


def _look_at(main: Revision, screens: Sequence[Screen], progress: Progress) -> Stranded:
    if not holds_checkpoint(main.files):
        return Stranded(main.repo, "no", "it holds no checkpoint that hubport reads")

    def attempt(_: HfApi) -> Stranded:
        return Stranded(main.repo, *_screened(main, screens), *_newest_pull_request(main))

    progress.detail(main.repo)
    try:
        return ask_hub(f"look into {main.repo}", attempt, progress)
    except NetworkError as failure:  # as for a gated repo, which must not hide the others
        return Stranded(main.repo, "perhaps", failure.message)


def _screened(main: Revision, screens: Sequence[Screen]) -> tuple[Converts, str]:
    held = [(name, each) for each in screens for name in each.files if name in main.files]
    if not held:
        return "perhaps", "only its checkpoint can tell"
    try:
        config = json.loads(main.read("config.json")) if "config.json" in main.files else {}
        model_type = str(config["model_type"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return "perhaps", "it has no config.json that names a model_type"
    if key := next(requests_for_code(config), None):
        return "no", f"its config.json has {key}, which could bring in code"
    # Of several kinds of weights, only one would be downloaded and converted.
    name, screen = min(held, key=lambda each: each[0] not in source_files(main.files))
    refusal = screen.refusal(model_type)
    return ("no", refusal) if refusal else ("yes", f"{model_type} in {name}")


def _newest_pull_request(main: Revision) -> tuple[str, ...]:
    """Its state, URL and author, if there is one. One that is open counts before any other."""
    api, repo = main.api, main.repo
    listed: list[Discussion] = []
    if refusal_of(
        lambda: listed.extend(api.get_repo_discussions(repo, discussion_type="pull_request"))
    ):
        return ()
    for each in sorted(listed, key=lambda each: (each.status != "open", -each.num)):
        if ours := PullRequest.fetch(api, repo, each.num):
            state = "in conflict" if ours.conflict and each.status == "open" else each.status
            return state, ours.url, ours.author
    return ()
