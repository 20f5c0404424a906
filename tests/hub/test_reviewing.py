"""What `verify --pr` asks of the Hub and tells it, besides fetching the model."""

from types import SimpleNamespace

import pytest

from hubport.hub.merging import check_merge
from hubport.hub.pull_request import post_once
from hubport.progress import SILENT
from tests.hub.folders import MODEL
from tests.standin_hub import refusal

REPO = "acme/model"


@pytest.fixture
def head(publish):
    """Of a pull request that changes the weights alone."""
    publish(direct=True)
    return publish(MODEL | {"model.safetensors": b"\0retrained"}).commit


@pytest.mark.parametrize(
    ("on_main", "said"),
    [
        ({"config.json": "{}"}, "main has changed config.json"),
        ({"model.safetensors": b"\0a third"}, "main has changed model.safetensors"),
        ({"tokenizer.json": None}, "main has deleted tokenizer.json"),
        ({"added_tokens.json": "{}"}, "shadow or alter the model: added_tokens.json"),
    ],
)
def test_what_main_did_to_the_model_meanwhile_fails(hub, head, on_main, said):
    hub.seed(REPO, on_main)

    (check,) = check_merge(REPO, 1, head, SILENT)

    assert not check.passed
    assert check.detail.endswith(said)


@pytest.mark.parametrize("is_hubports", [True, False])
@pytest.mark.parametrize(("is_listed", "said"), [(True, "main in hubport.json"), (False, "main")])
def test_a_conflict_fails(hub, head, is_hubports, is_listed, said):
    hub.seed(REPO, {"hubport.json": "{}"})
    hub.repo(REPO).hides_conflicts = not is_listed
    if not is_hubports:
        hub.pull_requests(REPO)[0].comments[0].text = "Rewritten."

    (check,) = check_merge(REPO, 1, head, SILENT)

    assert not check.passed
    assert check.detail.endswith(f"it conflicts with {said}")


def test_other_commits_on_main_pass(hub, head):
    hub.seed(REPO, {"README.md": "Ours.", "notes.txt": "", "model.safetensors": b"\0retrained"})

    assert [check.passed for check in check_merge(REPO, 1, head, SILENT)] == [True]


def test_a_merged_pull_request_is_not_held_to_what_came_after(hub, head):
    hub.merge(REPO, 1)
    hub.seed(REPO, {"config.json": "{}"})

    assert check_merge(REPO, 1, head, SILENT) == []


def test_an_unknown_branch_point_is_told_and_not_passed(hub, head):
    hub.pull_requests(REPO)[0].comments[0].text = "Rewritten."
    notices = []

    assert check_merge(REPO, 1, head, SimpleNamespace(notice=notices.append)) == []
    assert "is not checked" in notices[0]


@pytest.mark.parametrize("is_applied", [False, True])
def test_a_comment_is_posted_once_whatever_became_of_the_first_attempt(hub, head, is_applied):
    def fail(_, proceed):
        if is_applied:
            proceed()
        return refusal(503, "Busy")

    post_once(REPO, 1, "It passed.", SILENT)
    hub.intercept("add_comment", fail)

    post_once(REPO, 1, "It passed.", SILENT)

    _, *comments = hub.pull_requests(REPO)[0].comments
    assert [comment.text for comment in comments] == ["It passed."] * 2
