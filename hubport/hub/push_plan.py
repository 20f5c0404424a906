"""Where a push commits and what, given the repo as it is now."""

from dataclasses import dataclass

from hubport.errors import NetworkError, UsageError
from hubport.hub.access import Destination
from hubport.hub.card_section import read_metadata
from hubport.hub.changes import Changes, plan_changes
from hubport.hub.merging import find_drift
from hubport.hub.pull_request import PullRequest, find_own_pull_requests
from hubport.hub.release import CARD, Release
from hubport.hub.revision import Revision


@dataclass(frozen=True)
class Plan:
    main: Revision
    against_main: Changes
    parent: Revision
    """What the commit goes on top of: main, or the head of the pull request."""
    changes: Changes
    pull_request: PullRequest | None = None
    """The open one to update."""
    opens_pull_request: bool = False

    @property
    def branch(self) -> str:
        return self.pull_request.ref if self.pull_request else "main"


def plan_push(
    release: Release, destination: Destination, main: Revision, author: str | None
) -> Plan:
    changes = plan_changes(release, main)
    needs_review = bool(changes) and not destination.direct
    plan = Plan(main, changes, main, changes, opens_pull_request=needs_review)
    may_have_one = needs_review and main.commit
    if may_have_one and author and (own := find_own_pull_requests(main.api, main.repo, author)):
        _check_still_mergeable(release, own[0], main, changes)
        head = Revision.fetch(main.api, main.repo, own[0].ref)
        plan = Plan(main, changes, head, plan_changes(release, head), own[0])
    if plan.changes.shadowing and not destination.replace:
        raise UsageError(
            f"{main.repo} has files that hubport did not write and that would shadow or alter the "
            f"new ones: {', '.join(plan.changes.shadowing)}",
            hint="pass --replace to delete them in the same commit",
        )
    return plan


def check_overwrites_nothing_new(plan: Plan, first: Plan) -> None:
    """Planning again must not undo what someone else has committed since the `first` plan."""
    if plan.opens_pull_request or plan.branch != first.branch or not plan.changes:
        return
    before, now = first.parent, plan.parent
    touched = {*plan.changes.written, *plan.changes.deleted} - {CARD}
    lost = sorted(name for name in touched if before.blob_id(name) != now.blob_id(name))
    # The card is merged, so only a single value of its metadata can be lost.
    old, theirs, ours = (read_metadata(c or "") for c in (before.card, now.card, plan.changes.card))
    lost += [
        f"{key} in {CARD}"
        for key, value in ours.items()
        if not isinstance(value, list) and theirs.get(key) not in (old.get(key), value)
    ]
    if lost:
        raise NetworkError(
            f"someone else committed to {now.repo} meanwhile, and changed {', '.join(lost)}",
            hint=f"look at commit {now.commit}; running the command again overwrites that",
        )


def _check_still_mergeable(
    release: Release, pull_request: PullRequest, main: Revision, against_main: Changes
) -> None:
    """No commit on a pull request undoes what main did after it branched off."""
    if main.commit == pull_request.base:
        return
    base = Revision.fetch(main.api, main.repo, pull_request.base)
    if drift := find_drift(release.files, against_main.written, base, main):
        again = "with --replace" if against_main.shadowing else "again"
        raise UsageError(
            f"merging {pull_request.url} would not give this model: since it was opened, {drift}",
            hint=f"close that pull request, then publish {again}",
        )
