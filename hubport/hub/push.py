"""Publishes a converted folder as one commit.

A push looks at the repo and commits only the difference, so the cure for any interruption is to
push again, within this run or in the next.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError

from hubport.hub.access import Destination, check_access, check_destination, check_visibility, enter
from hubport.hub.proposal import Proposal
from hubport.hub.pull_request import PullRequest, find_own_pull_requests, with_marker
from hubport.hub.push_plan import Plan, check_overwrites_nothing_new, plan_push
from hubport.hub.release import Release
from hubport.hub.retry import insisting
from hubport.hub.revision import Revision
from hubport.hub.tag import create_tag, is_tagged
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
    return insisting(f"publish to {destination.repo}", job.attempt, progress)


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
            author, main = enter(api, self.destination, to_write=not self.dry_run)
            self.created_repo |= main is None
            tagged = bool(tag and main and is_tagged(self.release, main, tag))
            plan = plan_push(
                self.release, self.destination, main or Revision.empty(api, repo), author
            )
        if self.dry_run:
            return replace(self._outcome(plan, plan), tag=tag if tagged else None)

        if plan.changes:
            validate_card(api, plan.changes.card)
        if main is None:
            plan = plan_push(self.release, self.destination, self._create_repo(api), author)
        self.first_plan = self.first_plan or plan
        check_overwrites_nothing_new(plan, self.first_plan)
        pushed = self._carry_out(plan, author)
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

    def _carry_out(self, plan: Plan, author: str | None) -> Pushed:
        api, repo, pull_request = plan.main.api, plan.main.repo, plan.pull_request
        if plan.changes:
            self.sent = plan
        pushed = self._outcome(plan, self.sent or plan)
        if plan.changes:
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
            pushed = replace(pushed, commit=commit.oid, pr_url=commit.pr_url or pushed.pr_url)
            if commit.pr_num is not None:
                pull_request = PullRequest.of(api.get_discussion_details(repo, commit.pr_num))
        if pull_request and author:
            kept = self._close_copies(api, pull_request, author)
            if kept.number != pull_request.number:
                head = Revision.fetch(api, repo, kept.ref)
                pushed = replace(pushed, pr_url=kept.url, commit=head.commit)
            self._update_description(plan, kept)
        return pushed

    def _description(self, plan: Plan, pull_request: PullRequest | None) -> str:
        proposal = Proposal.of(
            self.release, plan.main, plan.against_main, is_direct=self.destination.direct
        )
        number = pull_request.number if pull_request else None
        return self.describe(replace(proposal, number=number))

    def _commit_description(self, plan: Plan) -> str:
        text = self._description(plan, plan.pull_request)
        if not plan.opens_pull_request:
            return text
        return with_marker(text, base=plan.main.commit, model=self.release.fingerprint, is_new=True)

    def _update_description(self, plan: Plan, pull_request: PullRequest) -> None:
        model = self.release.fingerprint
        is_true = pull_request.described_model == model
        if is_true and not pull_request.is_new and not plan.changes:
            return
        try:
            text = self._description(plan, pull_request)
            pull_request.describe(plan.main.api, self.title, text, model)
        except HfHubHTTPError as refusal:
            # A token may be allowed to commit and not to edit. Only a false text is a failure.
            if not is_true or refusal.response.status_code != 403:
                raise
            self.progress.notice(f"The token may not edit the description of {pull_request.url}")

    def _close_copies(self, api: HfApi, ours: PullRequest, author: str) -> PullRequest:
        """Keep the oldest. A commit that timed out can land after all, and two runs can race."""
        own = find_own_pull_requests(api, ours.repo, author)
        same = {p.number: p for p in own if p.described_model == self.release.fingerprint}
        oldest, *copies = (each for _, each in sorted((same | {ours.number: ours}).items()))
        for copy in copies:
            copy.close_as_copy_of(api, oldest)
            self.progress.notice(f"Closed {copy.url}, a copy of {oldest.url}")
        return oldest

    def _tag(self, main: Revision, pushed: Pushed, tag: str) -> bool:
        if pushed.pr_url or pushed.commit is None:
            self.progress.notice(
                f"Not tagged {tag} yet: run the command again once the pull request is merged"
            )
            return False
        create_tag(self.release, main, tag, pushed.commit)
        self.progress.notice(f"Tagged {pushed.commit} as {tag}")
        return True
