import pytest

from tests.hub.folders import SHARDED

REPO = "acme/model"
EVIDENCE, PLOT = "hubport-evidence.npz", "hubport-parity.svg"
FIRST = {EVIDENCE: b"\0 0.10001", PLOT: b"<svg>1</svg>"}
SECOND = {EVIDENCE: b"\0 0.10002", PLOT: b"<svg>2</svg>"}


@pytest.fixture(autouse=True)
def published(publish):
    publish(direct=True, attachments=FIRST)


def attachments_of(hub):
    return {name: hub.read(REPO, name) for name in FIRST if name in hub.files(REPO)}


def test_other_last_digits_are_no_change(hub, publish):
    assert not publish(direct=True, attachments=SECOND).changed
    assert attachments_of(hub) == FIRST


def test_they_follow_the_manifest(hub, publish):
    publish(direct=True, attachments=SECOND, license="mit")

    assert attachments_of(hub) == SECOND


@pytest.mark.parametrize("name", FIRST)
@pytest.mark.parametrize("content", [None, "edited"])
def test_one_that_is_not_as_the_repos_manifest_says_is_a_change(hub, publish, name, content):
    hub.seed(REPO, {name: content})

    assert publish(direct=True, attachments=SECOND).changed
    assert attachments_of(hub) == SECOND


def test_those_that_the_new_manifest_lacks_are_deleted_even_if_edited(hub, publish):
    hub.seed(REPO, {PLOT: "edited"})

    publish(SHARDED, direct=True, verdict="unverified")

    assert attachments_of(hub) == {}


def test_a_manifest_cannot_claim_another_file_as_an_attachment(hub, publish):
    manifest = hub.read(REPO, "hubport.json").replace(PLOT.encode(), b"logo.svg")
    hub.seed(REPO, {"hubport.json": manifest, "logo.svg": "Ours."})

    publish(direct=True, attachments=SECOND)

    assert hub.read(REPO, "logo.svg") == b"Ours."
