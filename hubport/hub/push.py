"""Publishes a converted folder as one commit.

A push looks at the repo and commits only the difference, so the cure for any interruption is to
push again, within this run or in the next.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import HfApi

from hubport.hub.access import Destination, check_access, check_destination, check_visibility, enter
from hubport.hub.account import Account
from hubport.hub.client import ask_hub
from hubport.hub.merging import find_obstacle
from hubport.hub.ownership import claim, find_own_pull_requests
from hubport.hub.proposal import Proposal
from hubport.hub.pull_request import PullRequest, with_marker
from hubport.hub.push_plan import Plan, check_overwrites_nothing_new, plan_push
from hubport.hub.release import Release
from hubport.hub.revision import Revision
from hubport.hub.tag import create_tag, is_tagged
from hubport.hub.upkeep import Upkeep
from hubport.hub.upload import commit_changes, validate_card
from hubport.progress import SILENT, Progress

__all__ = ["Destination", "Pushed", "check_access", "push"]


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
    destination: Destination,
    *,
    title: str,
    description: str | Callable[[Proposal], str],
    dry_run: bool = False,
    progress: Progress = SILENT,
) -> Pushed:
    check_destination(destination)
    describe = description if callable(description) else lambda _: description
    job = _Push(Release.read(folder), destination, title, describe, dry_run, progress)
    return ask_hub(f"publish to {destination.repo}", job.attempt, progress)


@dataclass
class _Push:
    release: Release
    destination: Destination
    title: str
    describe: Callable[[Proposal], str]
    dry_run: bool
    progress: Progress

    # What one attempt leaves to the next. A write whose reply was lost is still this push's.
    first_plan: Plan | None = None
    sent: Plan | None = None
    created_repo: bool = False

    def attempt(self, api: HfApi) -> Pushed:
        repo, tag = self.destination.repo, self.destination.tag
        with self.progress.step(f"Comparing with {repo}"):
            account, main = enter(api, self.destination, to_write=not self.dry_run)
            self.created_repo |= main is None
            tagged = bool(tag and main and is_tagged(self.release, main, tag))
            plan = plan_push(
                self.release, self.destination, main or Revision.empty(api, repo), account
            )
        if plan.changes:
            validate_card(api, plan.changes.card, self.progress)
        if self.dry_run:
            for old, obstacle in plan.replaced.items():
                self.progress.notice(f"Would close and replace {old.url}, because {obstacle}")
            return replace(self._outcome(plan, plan), tag=tag if tagged else None)

        if main is None:
            plan = plan_push(self.release, self.destination, self._create_repo(api), account)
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
            pushed = self._settle(plan, pushed, pull_request, account)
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
        repo = self.destination.repo
        # None leaves the choice to the organisation's default, which may be private.
        api.create_repo(repo, private=self.destination.private or None, exist_ok=True)
        main = Revision.fetch(api, repo, "main")
        # Someone else may have created it first, as a public one.
        check_visibility(self.destination, main)
        return main

    def _commit(self, plan: Plan) -> tuple[Pushed, PullRequest | None]:
        """The outcome, and the pull request as the Hub reports it afterwards."""
        if not plan.changes:
            return self._outcome(plan, self.sent or plan), plan.pull_request
        self.sent = plan
        commit = commit_changes(
            self.release,
            plan.changes,
            plan.parent,
            branch=plan.branch,
            create_pr=plan.opens_pull_request,
            title=self.title,
            description=self._commit_description(plan),
            progress=self.progress,
        )
        pushed = self._outcome(plan, plan)
        pushed = replace(pushed, commit=commit.oid, pr_url=commit.pr_url or pushed.pr_url)
        if (number := plan.pull_request.number if plan.pull_request else commit.pr_num) is None:
            return pushed, None
        return pushed, PullRequest.fetch(plan.main.api, plan.main.repo, number)

    def _settle(self, plan: Plan, pushed: Pushed, ours: PullRequest, account: Account) -> Pushed:
        """Leave one open pull request that says what it holds."""
        api, model = plan.main.api, self.release.fingerprint
        kept, *copies = self._with_copies(plan, ours, account)
        if kept.number != ours.number:
            head = Revision.fetch(api, kept.repo, kept.ref)
            pushed = replace(pushed, pr_url=kept.url, commit=head.commit)
        claim(api, kept, account, self.progress)
        upkeep = Upkeep(api, kept, self.progress)
        if pushed.commit and (plan.changes or kept.is_new or kept.described_model != model):
            text = self._description(plan, kept)
            upkeep.describe(self.title, text, model=model, head=pushed.commit)
        for copy in copies:
            upkeep.close_copy(copy)
        upkeep.close_replaced(plan.replaced)
        return pushed

    def _with_copies(self, plan: Plan, ours: PullRequest, account: Account) -> list[PullRequest]:
        """Oldest first. A commit that timed out can land after all, and two runs can race."""
        same = {
            each.number: each
            for each in find_own_pull_requests(plan.main.api, ours.repo, account, known=ours)
            if each.described_model == self.release.fingerprint
            and not find_obstacle(each, self.release.files, plan.against_main.written, plan.main)
        }
        return [each for _, each in sorted((same | {ours.number: ours}).items())]

    def _description(self, plan: Plan, pull_request: PullRequest | None) -> str:
        proposal = Proposal.of(
            self.release, plan.main, plan.against_main, is_direct=self.destination.direct
        )
        number = pull_request.number if pull_request else None
        text = self.describe(replace(proposal, number=number))
        for old, obstacle in plan.replaced.items():
            text = f"{text.rstrip()}\n\nThis replaces #{old.number}, because {obstacle}.\n"
        return text

    def _commit_description(self, plan: Plan) -> str:
        text = self._description(plan, plan.pull_request)
        if not plan.opens_pull_request:
            return text
        return with_marker(text, base=plan.main.commit, model=self.release.fingerprint, is_new=True)

    def _tag(self, main: Revision, pushed: Pushed, tag: str) -> bool:
        if pushed.pr_url or pushed.commit is None:
            self.progress.notice(
                f"Not tagged {tag} yet: run the command again once the pull request is merged"
            )
            return False
        create_tag(self.release, main, tag, pushed.commit)
        self.progress.notice(f"Tagged {pushed.commit} as {tag}")
        return True
