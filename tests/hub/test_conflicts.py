"""hubport's open pull request, after main has edited the same lines."""

from dataclasses import replace

import pytest

from hubport.hub.card_section import SECTION_START
from tests.hub.folders import MODEL, SHARDED
from tests.standin_hub import HangUpError, refusal

REPO = "acme/model"
CARD = "---\nlicense: mit\n---\n# Ours\n\nOne.\n\nTwo.\n\nThree.\n"
CITED = CARD + "\nPlease cite us.\n"


@pytest.fixture
def conflicted(hub, publish):
    """Both sides append to the card."""
    hub.seed(REPO, {"README.md": CARD})
    publish()
    hub.seed(REPO, {"README.md": CITED})


def statuses(hub):
    return [pull.status for pull in hub.pull_requests(REPO)]


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("files", [MODEL, SHARDED])
def test_a_rerun_leaves_one_that_merges_and_keeps_the_edits(
    hub, publish, progress, conflicted, is_listed, files
):
    hub.repo(REPO).hides_conflicts = not is_listed

    pushed = publish(files, progress=progress)

    assert statuses(hub) == ["closed", "open"]
    old, new = hub.pull_requests(REPO)
    assert (pushed.changed, pushed.pr_url) == (True, f"{hub.url}/{REPO}/discussions/2")
    assert old.comments[-1].text.startswith("#2 replaces this pull request, because it conflicts")
    assert "This replaces #1, because it conflicts with main" in new.description
    assert ("README.md" in progress.notices[0]) == is_listed
    assert not publish(files).changed

    hub.merge(REPO, 2)
    assert f"Please cite us.\n\n{SECTION_START}" in hub.read(REPO, "README.md").decode()
    assert {name: hub.read(REPO, name) for name in files} == files


def test_an_edit_of_other_lines_is_no_conflict(hub, publish):
    hub.seed(REPO, {"README.md": CARD})
    publish()
    hub.seed(REPO, {"README.md": CARD.replace("Two.", "Deux.")})

    assert not publish().changed

    hub.merge(REPO, 1)
    assert f"Deux.\n\nThree.\n\n{SECTION_START}" in hub.read(REPO, "README.md").decode()


def test_a_conflict_that_the_update_itself_makes_is_mended_in_the_same_run(hub, publish):
    publish(direct=True, license="mit")
    publish(SHARDED, license="mit")
    hub.seed(REPO, {"README.md": hub.read(REPO, "README.md").replace(b"mit", b"other")})

    pushed = publish(SHARDED, license="apache-2.0")

    assert statuses(hub) == ["closed", "open"]
    assert pushed.commit == hub.commits(REPO, "refs/pr/2")[-1].oid
    hub.merge(REPO, 2)


def test_a_conflict_that_arises_during_the_upload_is_told(hub, publish, progress):
    def edit_first(request, proceed):
        hub.seed(REPO, {"README.md": CITED})
        return proceed()

    hub.intercept("commit", edit_first)

    publish(progress=progress)

    assert "cannot be merged, as it conflicts with main in README.md" in progress.notices[0]


def test_one_whose_branch_point_was_squashed_away_is_replaced(hub, publish):
    hub.seed(REPO, {"README.md": CARD})
    publish()
    refs = hub.repo(REPO).refs
    for ref, oid in (("main", "a" * 40), ("refs/pr/1", "b" * 40)):
        refs[ref] = replace(refs[ref], parent=None, oid=oid)

    publish()

    assert statuses(hub) == ["closed", "open"]


def test_a_dry_run_tells_and_closes_nothing(hub, publish, progress, conflicted):
    planned = publish(dry_run=True, progress=progress)

    assert (planned.changed, planned.pr_url, statuses(hub)) == (True, None, ["open"])
    assert progress.notices[0].startswith("Would close and replace")


@pytest.mark.parametrize("route", ["commit", "edit_comment", "change_status"])
@pytest.mark.parametrize("is_applied", [False, True])
def test_a_passing_fault_while_replacing_is_survived(hub, publish, conflicted, route, is_applied):
    def drop(request, proceed):
        if is_applied:
            proceed()
        raise HangUpError

    hub.intercept(route, drop)

    assert publish().pr_url.endswith("/2")
    assert statuses(hub) == ["closed", "open"]
    assert "This replaces #1" in hub.pull_requests(REPO)[1].description


def test_one_that_the_token_may_not_close_is_told_and_passed_over(
    hub, publish, progress, conflicted
):
    hub.intercept("change_status", lambda *_: refusal(403, "No"), times=2)

    assert publish().pr_url == publish(progress=progress).pr_url

    assert statuses(hub) == ["open", "open"]
    assert progress.notices[0].startswith(f"Close {hub.url}/{REPO}/discussions/1")
