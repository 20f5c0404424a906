import pytest
from huggingface_hub import get_token
from huggingface_hub.utils import _auth

from hubport.errors import NetworkError
from tests.hub.folders import MODEL, SHARDED
from tests.standin_hub import refusal

REPO = "acme/model"


@pytest.fixture(autouse=True)
def trusted_publisher(hub, monkeypatch):
    hub.seed(REPO)
    monkeypatch.setattr(_auth, "_OIDC_TOKEN_CACHE", None)
    monkeypatch.setenv("HF_OIDC_RESOURCE", REPO)
    monkeypatch.setenv("HF_OIDC_ID_TOKEN", hub.trust(REPO))


@pytest.mark.parametrize("exchanged_by_hand", [False, True])
def test_a_trusted_publisher_updates_its_own_pull_request(
    hub, publish, monkeypatch, exchanged_by_hand
):
    if exchanged_by_hand:
        monkeypatch.setenv("HF_TOKEN", get_token())
        monkeypatch.delenv("HF_OIDC_RESOURCE")

    assert [publish(files).changed for files in (MODEL, MODEL, SHARDED)] == [True, False, True]

    (pull,) = hub.pull_requests(REPO)
    assert (pull.author, len(hub.commits(REPO, pull.ref))) == ("[OIDC]", 3)


def test_it_leaves_alone_a_marked_pull_request_that_it_could_write_to(hub, publish, monkeypatch):
    with monkeypatch.context() as as_alice:
        as_alice.delenv("HF_OIDC_RESOURCE")
        publish(description="Alice's.")

    assert publish().pr_url == publish(SHARDED).pr_url == f"{hub.url}/{REPO}/discussions/2"

    theirs = hub.pull_requests(REPO)[0]
    assert (theirs.status, theirs.description[:8]) == ("open", "Alice's.")
    assert len(hub.commits(REPO, theirs.ref)) == 2


def test_a_token_that_expires_during_the_upload_is_renewed(hub, publish):
    def take_an_hour(request, proceed):
        del hub.state.users[_auth._OIDC_TOKEN_CACHE["token"]]
        _auth._OIDC_TOKEN_CACHE["expires_at"] -= 3600
        return proceed()

    hub.intercept("lfs_upload", take_an_hour)

    assert publish(direct=True, tag="v1").tag == "v1"

    assert hub.read(REPO, "model.safetensors", "v1") == MODEL["model.safetensors"]
    assert (hub.calls.count("exchange_token"), hub.calls.count("lfs_upload")) == (2, 1)


def test_a_job_that_the_repo_does_not_trust_is_refused(hub, publish, monkeypatch):
    monkeypatch.setenv("HF_OIDC_ID_TOKEN", "a fork's")

    with pytest.raises(NetworkError, match=r"invalid_grant.*trusted publisher"):
        publish()
    assert hub.calls == ["exchange_token"]


def test_a_branch_claim_is_named_when_the_run_is_on_a_tag(hub, publish, monkeypatch):
    hub.state.trusted_publishers.clear()
    hub.trust(REPO, branch="main")
    monkeypatch.setenv("GITHUB_REF", "refs/tags/v1.0")
    monkeypatch.setenv("HF_OIDC_ID_TOKEN", hub.id_token(ref="refs/tags/v1.0"))

    with pytest.raises(NetworkError, match=r"on the tag v1\.0.*`branch = main` does not match"):
        publish()

    hub.trust(REPO, workflow="hubport.yml")
    assert publish().changed


def test_an_echoed_token_is_hidden_to_its_end(hub, publish, monkeypatch):
    renewed = "hf_jwt_head.claims-and_more.signature"
    hub.intercept("commit", lambda *_: refusal(403, f"{renewed} may not"))

    with pytest.raises(NetworkError, match=r"403, \*\*\* may not"):
        publish()
