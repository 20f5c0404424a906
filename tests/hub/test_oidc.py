import pytest
from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.utils import _auth

from hubport.errors import NetworkError
from hubport.hub.preflight import check_push
from hubport.progress import SILENT
from hubport.recipe import CardOptions, Delivery
from tests.hub.folders import MODEL, SHARDED
from tests.standin_hub import HangUpError, refusal

REPO = "acme/model"
AUTHORS = ["[OIDC]", "github-actions[OIDC]", "system", None]


@pytest.fixture(autouse=True)
def trusted_publisher(hub, monkeypatch):
    hub.seed(REPO)
    monkeypatch.setattr(_auth, "_OIDC_TOKEN_CACHE", None)
    monkeypatch.setenv("HF_OIDC_RESOURCE", REPO)
    monkeypatch.setenv("HF_OIDC_ID_TOKEN", hub.trust(REPO))


@pytest.mark.parametrize("author", AUTHORS)
@pytest.mark.parametrize("exchanged_by_hand", [False, True])
def test_a_trusted_publisher_updates_its_own_pull_request(
    hub, publish, monkeypatch, exchanged_by_hand, author
):
    hub.state.oidc_author = author
    if exchanged_by_hand:
        monkeypatch.setenv("HF_TOKEN", get_token())
        monkeypatch.delenv("HF_OIDC_RESOURCE")

    assert [publish(files).changed for files in (MODEL, MODEL, SHARDED)] == [True, False, True]

    (pull,) = hub.pull_requests(REPO)
    assert (pull.author, len(hub.commits(REPO, pull.ref))) == (author, 3)


@pytest.mark.parametrize("author", AUTHORS)
@pytest.mark.parametrize("is_deleted", [False, True])
def test_it_leaves_alone_a_strangers_copy_of_its_pull_request(hub, publish, author, is_deleted):
    hub.state.oidc_author = author
    publish()
    HfApi(token=hub.add_user("mallory")).create_commit(
        REPO,
        [CommitOperationAdd("notes.txt", b"Theirs.")],
        commit_message="Add the model",
        commit_description=hub.pull_requests(REPO)[0].description,
        create_pr=True,
    )
    theirs = hub.pull_requests(REPO)[1]
    if is_deleted:
        theirs.author = theirs.comments[0].author = None
    hub.close(REPO, 1)

    assert publish().pr_url == publish(SHARDED).pr_url == f"{hub.url}/{REPO}/discussions/3"

    assert (theirs.status, len(theirs.comments)) == ("open", 1)
    assert set(hub.files(REPO, theirs.ref)) == {".gitattributes", "notes.txt"}


@pytest.mark.parametrize(
    ("author", "branches"), [("[OIDC]", ["main"]), ("system", ["main", "hubport-opened-pr-2"])]
)
def test_a_branch_names_the_open_pull_request_only_if_its_author_does_not(
    hub, publish, author, branches
):
    hub.state.oidc_author = author
    publish()
    hub.merge(REPO, 1)

    publish(SHARDED)

    assert [branch.name for branch in HfApi().list_repo_refs(REPO).branches] == branches


def test_a_lost_reply_leaves_one_open_pull_request_that_is_found_again(hub, publish):
    def lose_reply(request, proceed):
        proceed()
        raise HangUpError

    hub.intercept("commit", lose_reply)

    assert publish().pr_url == publish(SHARDED).pr_url
    assert [pull.status for pull in hub.pull_requests(REPO)] == ["open", "closed"]


def test_a_refused_branch_does_not_fail_the_pull_request(hub, publish, progress):
    hub.intercept("create_branch", lambda *_: refusal(403, "No"))

    assert publish(progress=progress).pr_url

    assert "a later run will not recognise" in progress.notices[0]


def test_one_process_checks_several_repos_each_with_its_own_token(hub, monkeypatch):
    hub.seed("acme/second", private=True)
    hub.trust("acme/second")
    hub.seed("acme/untrusting")

    def check(repo):
        monkeypatch.setenv("HF_OIDC_RESOURCE", repo)
        check_push(repo, CardOptions(), Delivery(), SILENT)

    check(REPO)
    check("acme/second")
    with pytest.raises(NetworkError, match="invalid_grant"):
        check("acme/untrusting")
    assert hub.calls.count("exchange_token") == 3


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
