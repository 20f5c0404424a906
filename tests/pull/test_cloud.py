"""The real clients, with explicit credentials and servers on loopback."""

import os

import fsspec.config
import pytest

from hubport.errors import NetworkError, UsageError
from hubport.pull import cloud, fingerprint, pull
from hubport.pull.remote import TransferError
from tests.pull.servers import sha256
from tests.standin_hub.server import Reply


@pytest.fixture
def s3(monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    (client := boto3.client("s3")).create_bucket(Bucket="lab")
    yield lambda key, content: client.put_object(Bucket="lab", Key=key, Body=content)
    server.stop()


@pytest.fixture
def gs(web, monkeypatch):
    settings = {
        "STORAGE_EMULATOR_HOST": web.url,
        "NO_GCE_CHECK": "true",
        "GCSFS_NO_TELEMETRY": "true",
        "FETCH_RAW_TOKEN_EXPIRY": "false",
        # That client asks for the bucket's kind over gRPC.
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "secret"})
    web.route("storage/v1/b/lab/o", lambda _: Reply({"kind": "storage#objects"}))

    def put(key, content):
        generation = str(int(sha256(content)[:8], 16))
        about = {"bucket": "lab", "name": key, "size": str(len(content)), "generation": generation}
        web.route(f"storage/v1/b/lab/o/{key}", lambda _: Reply(about))
        web.serve(f"download/storage/v1/b/lab/o/{key}", content)

    return put


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_an_object_is_resumed_reused_and_revalidated(request, monkeypatch, scheme):
    put, location = request.getfixturevalue(scheme), f"{scheme}://lab/model.pt"
    starts, read_from = [], cloud.CloudFile._chunks

    def break_off_once(self, start):
        starts.append(start)
        if len(starts) == 1:
            yield next(read_from(self, start))[:3]
            raise TransferError("the connection broke")
        yield from read_from(self, start)

    monkeypatch.setattr(cloud.CloudFile, "_chunks", break_off_once)
    put("model.pt", b"weights")
    assert pull(location).path.read_bytes() == pull(location).path.read_bytes() == b"weights"
    before = fingerprint(location)
    assert (fingerprint(location), starts) == (before, [0, 3])

    put("model.pt", b"retrained")
    assert fingerprint(location) != before
    assert pull(location).path.read_bytes() == b"retrained"
    with pytest.raises(NetworkError, match="does not exist"):
        pull(f"{scheme}://lab/typo.pt")


@pytest.mark.parametrize("location", ["s3://key:se/cret@lab/a.pt", "s3://lab/a.pt?versionId=1"])
def test_what_a_client_would_ignore_is_refused(s3, location):
    with pytest.raises(UsageError, match=r"^s3://lab/a\.pt can carry no"):
        pull(location)
