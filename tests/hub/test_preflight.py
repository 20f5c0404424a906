"""What `publish` refuses before it looks at the source, and what it lets through."""

import pytest

from hubport.errors import HubportError, NetworkError, UsageError
from hubport.pipeline import publishing
from hubport.pipeline.proving import Original
from hubport.recipe import CardOptions, Delivery, Recipe
from tests.standin_hub import refusal
from tests.standin_hub.accounts import DISCUSS, READ, WRITE

REPO = "acme/model"


@pytest.fixture
def start(hub, monkeypatch, progress, tmp_path):
    """Runs `publish` up to the long work, and returns the notices so far."""

    class LongWorkError(Exception):
        pass

    def stop(*_, **__):
        raise LongWorkError

    def start(repo=REPO, card=None, **delivery):
        recipe = Recipe(device="cpu", card=CardOptions(**card or {}))
        with pytest.raises(LongWorkError):
            publishing.publish(repo, tmp_path, recipe, Delivery(**delivery), progress=progress)
        return "\n".join(progress.notices)

    monkeypatch.setattr(publishing, "workspace_for", stop)
    return start


@pytest.fixture
def as_bob(hub, monkeypatch):
    for repo in (REPO, "bob/model", "other/model"):
        hub.seed(repo)

    def as_bob(role="write", **rights):
        monkeypatch.setenv("HF_TOKEN", hub.add_user("bob", orgs={"acme": role}, **rights))

    return as_bob


@pytest.mark.parametrize(
    ("repo", "direct", "scopes", "box"),
    [
        ("bob/new", False, {"bob": [READ, DISCUSS]}, "Write access .* your personal namespace"),
        ("acme/new", True, {"bob": [WRITE]}, 'Write access .* selected organizations" for acme'),
        (REPO, True, {REPO: [DISCUSS]}, f'Write access .* selected repos" for {REPO}'),
        (REPO, False, {"acme/else": [WRITE, DISCUSS]}, "Open pull requests on selected repos"),
        ("bob/model", False, {"bob": [READ]}, "Open PRs on repos under your personal namespace"),
        ("other/model", False, {"bob": [WRITE, DISCUSS]}, "Open PRs on external repos"),
    ],
)
def test_a_fine_grained_token_is_told_which_box_to_tick(start, as_bob, repo, direct, scopes, box):
    as_bob(scopes=scopes)

    with pytest.raises(NetworkError, match=f'fine-grained.*tick ".*{box}'):
        start(repo, direct=direct)
    assert start(repo, direct=direct, dry_run=True) == ""


@pytest.mark.parametrize(
    ("repo", "direct", "scopes"),
    [
        ("bob/new", False, {"bob": [WRITE, DISCUSS]}),
        ("acme/new", True, {"acme": [WRITE]}),
        (REPO, True, {REPO: [WRITE]}),
        (REPO, False, {"ACME": [DISCUSS]}),
        ("other/model", False, {"global": [DISCUSS]}),
    ],
)
def test_a_fine_grained_token_with_the_rights_passes(start, as_bob, repo, direct, scopes):
    as_bob(scopes=scopes)

    assert start(repo, direct=direct) == ""


def test_a_token_that_may_write_and_not_discuss_is_warned(start, as_bob, publish):
    as_bob(scopes={REPO: [WRITE]})

    assert "Open pull requests on selected repos" in start()
    assert publish().pr_url


@pytest.mark.parametrize("role", ["no_access", "read"])
def test_a_role_that_cannot_create_the_repo_is_named(start, as_bob, role):
    as_bob(role)

    with pytest.raises(NetworkError, match=f"cannot create it with the role {role} in acme"):
        start("acme/new")
    assert start(REPO) == ""


@pytest.mark.parametrize("scopes", [None, {"team": [WRITE]}])
def test_a_resource_group_gives_what_the_role_does_not(hub, start, as_bob, publish, scopes):
    hub.repo(REPO).private, hub.repo(REPO).group = True, "team"
    as_bob("no_access", groups={"team": "write"}, scopes=scopes)

    assert start(direct=True) == ""
    assert publish(direct=True).changed


def test_a_contributor_commits_only_to_repos_of_their_own(start, as_bob):
    as_bob("contributor")

    assert start("acme/new", direct=True) == ""
    with pytest.raises(NetworkError, match="no write access"):
        start(REPO, direct=True)


@pytest.mark.parametrize("dry_run", [False, True])
def test_disabled_discussions_need_direct(hub, start, dry_run):
    hub.seed(REPO)
    hub.repo(REPO).discussions_disabled = True

    with pytest.raises(NetworkError, match=r"pull requests disabled.*--direct"):
        start(dry_run=dry_run)
    assert start(dry_run=dry_run, direct=True) == ""


def test_disabled_discussions_do_not_fail_the_rerun_of_a_finished_publish(hub, start, publish):
    publish(direct=True)
    hub.repo(REPO).discussions_disabled = True

    assert "--direct" in start()
    assert not publish().changed
    with pytest.raises(NetworkError, match="--direct"):
        publish(license="mit")


@pytest.mark.parametrize(("kind", "said"), [("refs", "a branch named"), ("tags", "another model")])
def test_a_tag_that_cannot_be_this_models_is_refused(hub, start, kind, said):
    hub.seed(REPO)
    getattr(hub.repo(REPO), kind)["v1"] = hub.commits(REPO)[0]

    with pytest.raises(UsageError, match=said):
        start(tag="v1")


def test_a_tag_on_another_model_stops_the_publish_before_parity(publish, example, monkeypatch):
    publish(direct=True, tag="v1")
    monkeypatch.setattr(Original, "judge", lambda *_: pytest.fail("parity ran"))

    with pytest.raises(UsageError, match="is on another model"):
        publishing.publish(REPO, example, delivery=Delivery(tag="v1"))


def test_a_tag_on_an_earlier_model_is_warned_of(start, publish):
    publish(direct=True, tag="v1")

    assert start(tag="v2") == ""
    assert "will fail unless it gives the same model" in start(tag="v1")
    assert publish(direct=True, tag="v1").tag == "v1"


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("existing", "card", "said"),
    [
        (None, {"license": "apache2"}, '"license" must be one of'),
        ("---\nlanguage: [English]\n---\n", {"language": ["en"]}, '"English" must be an ISO'),
        ("---\n[\n---\n", {}, "not a YAML mapping"),
    ],
)
def test_invalid_card_metadata_is_refused(hub, start, existing, card, said, dry_run):
    if existing:
        hub.seed(REPO, {"README.md": existing})

    with pytest.raises(HubportError, match=said):
        start(card=card, dry_run=dry_run)


def test_invalid_metadata_that_the_publish_replaces_passes(hub, start):
    hub.seed(REPO, {"README.md": "---\nlicense: Apache 2\npipeline_tag: 1\n---\n"})

    assert start(card={"license": "apache-2.0", "language": ["no"]}) == ""


def test_a_mirror_that_validates_no_cards_still_serves_a_dry_run(hub, start):
    hub.intercept("validate_yaml", lambda *_: refusal(405, "Read-only"))

    assert "is not validated" in start(dry_run=True)
