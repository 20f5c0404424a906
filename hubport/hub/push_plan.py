"""Where a push commits and what, given the repo as it is now."""

from dataclasses import dataclass, field, replace

from hubport.errors import NetworkError, UsageError
from hubport.hub.account import Account
from hubport.hub.card_section import read_metadata
from hubport.hub.changes import Changes, plan_changes
from hubport.hub.merging import find_obstacle
from hubport.hub.ownership import find_own_pull_requests
from hubport.hub.pull_request import PullRequest
from hubport.hub.release import Release
from hubport.hub.revision import Revision
from hubport.manifest import CARD_NAME
from hubport.recipe import Delivery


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
    replaced: dict[PullRequest, str] = field(default_factory=dict)
    """Open ones that are to be closed, each with the reason.

    A commit through the Hub's API has one parent, so none can move the point where a pull request
    branched off. Only a new pull request starts from main as it is now.
    """

    @property
    def branch(self) -> str:
        return self.pull_request.ref if self.pull_request else "main"


def plan_push(
    release: Release, delivery: Delivery, main: Revision, account: Account | None
) -> Plan:
    changes = plan_changes(release, main, needs_fingerprint=delivery.fingerprint)
    needs_review = bool(changes) and not delivery.direct
    plan = Plan(main, changes, main, changes, opens_pull_request=needs_review)
    if needs_review and main.exists and account:
        plan = _reuse_pull_request(
            find_own_pull_requests(main.api, main.repo, account), release, plan
        )
    if plan.changes.shadowing and not delivery.replace:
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
    touched = {*plan.changes.written, *plan.changes.deleted} - {CARD_NAME}
    lost = sorted(name for name in touched if before.blob_id(name) != now.blob_id(name))
    # The card is merged, so only a single value of its metadata can be lost.
    old, theirs, ours = (read_metadata(c or "") for c in (before.card, now.card, plan.changes.card))
    lost += [
        f"{key} in {CARD_NAME}"
        for key, value in ours.items()
        if not isinstance(value, list) and theirs.get(key) not in (old.get(key), value)
    ]
    if lost:
        raise NetworkError(
            f"someone else committed to {now.repo} meanwhile, and changed {', '.join(lost)}",
            hint=f"look at commit {now.commit}; running the command again overwrites that",
        )


def _reuse_pull_request(own: list[PullRequest], release: Release, fresh: Plan) -> Plan:
    """Update the oldest that can be merged. Without one, the `fresh` plan stands."""
    main, written = fresh.main, fresh.against_main.written
    replaced = {
        each: obstacle
        for each in own
        if (obstacle := find_obstacle(each, release.files, written, main))
    }
    if (kept := next((each for each in own if each not in replaced), None)) is None:
        return replace(fresh, replaced=replaced)
    head = main.at(kept.ref)
    return Plan(
        main, fresh.against_main, head, plan_changes(release, head), kept, replaced=replaced
    )
