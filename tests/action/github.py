"""A lab's private repository on GitHub: its release's assets, and its files in Git LFS."""

import base64
import hashlib
import subprocess
import threading
from contextlib import contextmanager

from tests.standin_hub.server import Reply, Server, refusal

LAB, TAG, GITHUB_TOKEN = "acme/lab", "v2.0", "ghs_rehearsal"
_LOGIN = "Basic " + base64.b64encode(f"x-access-token:{GITHUB_TOKEN}".encode()).decode()
_LFS_JSON = {"Content-Type": "application/vnd.git-lfs+json"}


def git(repo, *arguments):
    author = ("-c", "user.name=lab", "-c", "user.email=lab@example.com")
    subprocess.run(["git", "-C", repo, *author, *arguments], check=True, capture_output=True)


def move_to_lfs(path, objects):
    """Leave a pointer in the file's place, as a checkout without `lfs: true` has it."""
    pointer = subprocess.check_output(["git", "lfs", "pointer", "--file", path])
    objects.mkdir(exist_ok=True)
    path.rename(objects / _sha256(path))
    path.write_bytes(pointer)


@contextmanager
def github(stage):
    """Serves STAGE/assets and STAGE/lfs. Yields a job's variables that lead to it."""

    def answer(request):
        if request.path.endswith(".git/info/lfs/objects/batch"):
            return _lfs_batch(request, url, stage / "lfs")
        if request.path.startswith("/lfs/"):
            return Reply(stage / request.path.lstrip("/"))
        body = _release(stage / "assets").get(request.path.removeprefix(f"/repos/{LAB}/releases/"))
        is_allowed = request.token == GITHUB_TOKEN
        return Reply(body) if body is not None and is_allowed else refusal(404, "Not Found")

    with Server(answer) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"GITHUB_REPOSITORY": LAB, "GITHUB_API_URL": url, "GITHUB_SERVER_URL": url}
        server.shutdown()


def _release(folder):
    paths = dict(enumerate(sorted(folder.glob("*"))))
    assets = [
        {
            "id": number,
            "name": path.name,
            "state": "uploaded",
            "size": path.stat().st_size,
            "digest": f"sha256:{_sha256(path)}",
            "updated_at": "2020-01-01T00:00:00Z",
        }
        for number, path in paths.items()
    ]
    routes = {f"tags/{TAG}": {"id": 1, "assets": assets}, "1/assets": assets}
    return routes | {f"assets/{number}": path for number, path in paths.items()}


def _lfs_batch(request, url, objects):
    if request.headers.get("Authorization") != _LOGIN:
        challenge = {"LFS-Authenticate": 'Basic realm="GitHub"', **_LFS_JSON}
        return Reply({"message": "Requires authentication"}, 401, challenge)

    def offer(oid):
        if not (objects / oid).exists():
            return {"error": {"code": 404, "message": "Object does not exist on the server"}}
        return {"authenticated": True, "actions": {"download": {"href": f"{url}/lfs/{oid}"}}}

    wanted = request.json()["objects"]
    return Reply({"objects": [each | offer(each["oid"]) for each in wanted]}, headers=_LFS_JSON)


def _sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
