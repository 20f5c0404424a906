"""Publishes a converted folder as one commit.

A push looks at the repo and commits only the difference, so the cure for any interruption is to
push again, within this run or in the next.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import HfApi

from hubport.hub.account import Account
from hubport.hub.client import ask_hub
from hubport.hub.description import Proposal
from hubport.hub.merging import find_obstacle
from hubport.hub.ownership import claim, find_own_pull_requests
from hubport.hub.preflight import check_access, check_names, check_visibility
from hubport.hub.pull_request import PullRequest, with_marker
from hubport.hub.push_plan import Plan, check_overwrites_nothing_new, plan_push
from hubport.hub.release import Release
from hubport.hub.revision import Revision
from hubport.hub.tag import is_tagged
from hubport.hub.upload import upload_and_commit, validate_card
from hubport.progress import SILENT, Progress
from hubport.recipe import Delivery


@dataclass(frozen=True)
class Pushed:
    """What a push did, or after a dry run what it would do."""

    changed: bool
    pr_url: str | None
    """hubport's open pull request for this model, whether or not this push touched it."""
    commit: str | None
    """The commit that holds the model, new or not. None if a dry run stopped short of it."""
    added: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    created_repo: bool = False
    tag: str | None = None
    """The tag that was asked for, once it is on the model."""


def push(
    folder: Path,
    repo: str,
    delivery: Delivery,
    *,
    title: str,
    describe: Callable[[Proposal], str],
    progress: Progress = SILENT,
) -> Pushed:
    check_names(repo, delivery.tag)
    job = _Push(Release.read(folder), repo, delivery, title, describe, progress)
    return ask_hub(f"publish to {repo}", job.attempt, progress)


@dataclass
class _Push:
    release: Release
    repo: str
    delivery: Delivery
    title: str
    describe: Callable[[Proposal], str]
    progress: Progress

    # Kept between attempts, so that a write whose reply was lost is still reported as ours.
    first_plan: Plan | None = None
    sent: Plan | None = None
    created_repo: bool = False

    def attempt(self, api: HfApi) -> Pushed:
        tag = self.delivery.tag
        with self.progress.step(f"Comparing with {self.repo}"):
            account, main = check_access(api, self.repo, self.delivery)
            self.created_repo |= not main.exists
            tagged = bool(tag and is_tagged(self.release, main, tag))
            plan = plan_push(self.release, self.delivery, main, account)
        if plan.changes:
            validate_card(api, plan.changes.card, self.progress)
        if self.delivery.dry_run:
            for old, obstacle in plan.replaced.items():
                self.progress.notice(f"Would close and replace {old.url}, because {obstacle}")
            return replace(self._outcome(plan, plan), tag=tag if tagged else None)

        if not main.exists:
            plan = plan_push(self.release, self.delivery, self._create_repo(api), account)
        self.first_plan = self.first_plan or plan
        check_overwrites_nothing_new(plan, self.first_plan)
        pushed, pull_request = self._commit(plan)
        if pull_request and pull_request.conflict:
            if not plan.opens_pull_request:
                # The commit touched lines that main has edited too. The next plan replaces it.
                return self.attempt(api)
            self.progress.notice(
                f"{pull_request.url} cannot be merged, as {pull_request.conflict}, which has "
                "changed meanwhile: run the command again"
            )
        if pull_request and account:
            pushed = self._tidy_pull_requests(plan, pushed, pull_request, account)
        if tag and (tagged or self._tag(plan.main, pushed, tag)):
            return replace(pushed, tag=tag)
        return pushed

    def _outcome(self, plan: Plan, done: Plan) -> Pushed:
        return Pushed(
            changed=bool(done.changes),
            pr_url=plan.pull_request.url if plan.pull_request else None,
            commit=None if plan.changes else plan.parent.commit,
            added=done.changes.added,
            updated=done.changes.updated,
            deleted=done.changes.deleted,
            created_repo=self.created_repo,
        )

    def _create_repo(self, api: HfApi) -> Revision:
        # None leaves the choice to the organisation's default, which may be private.
        api.create_repo(self.repo, private=self.delivery.private or None, exist_ok=True)
        main = Revision.fetch(api, self.repo, "main")
        # Someone else may have created it first, as a public one.
        check_visibility(main, self.delivery)
        return main

    def _commit(self, plan: Plan) -> tuple[Pushed, PullRequest | None]:
        """The outcome, and the pull request as the Hub reports it afterwards."""
        if not plan.changes:
            return self._outcome(plan, self.sent or plan), plan.pull_request
        self.sent = plan
        text = self._description(plan, plan.pull_request)
        if plan.opens_pull_request:
            model = self.release.fingerprint
            text = with_marker(text, base=plan.main.commit, model=model, is_new=True)
        commit = upload_and_commit(self.release, plan, self.title, text, self.progress)
        pushed = self._outcome(plan, plan)
        pushed = replace(pushed, commit=commit.oid, pr_url=commit.pr_url or pushed.pr_url)
        if (number := plan.pull_request.number if plan.pull_request else commit.pr_num) is None:
            return pushed, None
        return pushed, PullRequest.fetch(plan.main.api, self.repo, number)

    def _tidy_pull_requests(
        self, plan: Plan, pushed: Pushed, ours: PullRequest, account: Account
    ) -> Pushed:
        """Leave one open pull request that says what it holds."""
        model = self.release.fingerprint
        kept, *copies = self._with_copies(plan, ours, account)
        if kept.number != ours.number:
            pushed = replace(pushed, pr_url=kept.url, commit=plan.main.at(kept.ref).commit)
        claim(kept, account, self.progress)
        if pushed.commit and (plan.changes or kept.is_new or kept.described_model != model):
            text = self._description(plan, kept)
            kept.describe(self.title, text, model, pushed.commit, self.progress)
        for copy in copies:
            comment = f"#{kept.number} holds the same model."
            copy.close(comment, f"a copy of {kept.url}", self.progress)
        for old, obstacle in plan.replaced.items():
            comment = (
                f"#{kept.number} replaces this pull request, because {obstacle}. "
                "What others committed here is not carried over."
            )
            old.close(comment, f"which {kept.url} replaces, because {obstacle}", self.progress)
        return pushed

    def _with_copies(self, plan: Plan, ours: PullRequest, account: Account) -> list[PullRequest]:
        """`ours` and its duplicates, oldest first. A timeout or a race of two runs makes them."""
        same = {
            each.number: each
            for each in find_own_pull_requests(plan.main.api, ours.repo, account, known=ours)
            if each.described_model == self.release.fingerprint
            and not find_obstacle(each, self.release.files, plan.against_main.written, plan.main)
        }
        return [each for _, each in sorted((same | {ours.number: ours}).items())]

    def _description(self, plan: Plan, pull_request: PullRequest | None) -> str:
        number, direct = pull_request.number if pull_request else None, self.delivery.direct
        text = self.describe(Proposal.of(self.release, plan, is_direct=direct, number=number))
        for old, obstacle in plan.replaced.items():
            text = f"{text.rstrip()}\n\nThis replaces #{old.number}, because {obstacle}.\n"
        return text

    def _tag(self, main: Revision, pushed: Pushed, tag: str) -> bool:
        if pushed.pr_url or pushed.commit is None:
            self.progress.notice(
                f"Not tagged {tag} yet: run the command again once the pull request is merged"
            )
            return False
        main.api.create_tag(self.repo, tag=tag, revision=pushed.commit, exist_ok=True)
        # Raises if someone else took the name meanwhile, which `exist_ok` passes over in silence.
        is_tagged(self.release, main, tag)
        self.progress.notice(f"Tagged {pushed.commit} as {tag}")
        return True
