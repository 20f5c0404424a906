import pytest
from huggingface_hub import constants

from hubport.errors import NetworkError, UsageError
from hubport.hub.preflight import check_push
from hubport.progress import SILENT
from hubport.recipe import CardOptions, Delivery

REPO = "acme/model"


def check_access(repo, **delivery):
    check_push(repo, CardOptions(), Delivery(**delivery), SILENT)


@pytest.mark.parametrize(
    ("repo", "delivery"),
    [
        ("acme/new", {"private": True}),
        ("alice/new", {"direct": True}),
        (REPO, {"direct": True}),
        ("other/model", {}),
    ],
)
def test_checking_writes_nothing(hub, repo, delivery):
    hub.seed(REPO)
    hub.seed("other/model")

    check_access(repo, **delivery)

    reads = {"whoami", "model_info", "auth_check", "list_discussions", "validate_yaml"}
    assert {"whoami", "model_info"} <= set(hub.calls) <= reads


@pytest.mark.parametrize("repo", ["", "model", "a/b/c", "acme/my model", "https://hf.co/a/b"])
def test_a_bad_name_is_a_usage_error(hub, repo):
    with pytest.raises(UsageError, match="org/model"):
        check_access(repo)
    assert hub.calls == []


@pytest.mark.parametrize(
    ("token", "message"),
    [
        (lambda hub: "", "needs a Hugging Face token.*HF_TOKEN"),
        (lambda hub: "hf_revoked", "does not accept the token.*HF_TOKEN"),
        (lambda hub: hub.add_user("bob", orgs={"acme": "write"}, read_only=True), "read-only"),
        (lambda hub: hub.add_user("bob", orgs={"acme": "read"}), "bob cannot create it"),
        (lambda hub: hub.add_user("bob"), "publish to bob/model"),
    ],
)
def test_a_token_that_cannot_publish_is_refused(hub, publish, monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token(hub))

    with pytest.raises(NetworkError, match=message):
        check_access(REPO)
    with pytest.raises(NetworkError, match=message):
        publish()
    assert hub.repos == []


def test_direct_needs_write_access(hub):
    hub.seed("other/model")

    with pytest.raises(NetworkError, match=r"no write access.*--direct"):
        check_access("other/model", direct=True)


def test_private_refuses_a_public_repo(hub, publish):
    hub.seed(REPO)

    with pytest.raises(UsageError, match="is public"):
        check_access(REPO, private=True)
    with pytest.raises(UsageError, match="is public"):
        publish(private=True)
    assert "preupload" not in hub.calls


def test_private_refuses_a_public_repo_that_appears_meanwhile(hub, publish):
    def create_it_first(request, proceed):
        hub.seed(REPO)
        return proceed()

    hub.intercept("create_repo", create_it_first)

    with pytest.raises(UsageError, match="is public"):
        publish(private=True)
    assert "preupload" not in hub.calls


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    with pytest.raises(NetworkError, match="HF_HUB_OFFLINE"):
        check_access(REPO)
    assert hub.calls == []
