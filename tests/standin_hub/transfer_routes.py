"""File contents: up through LFS or Xet, down through resolve."""

import math
import re
import secrets

from tests.standin_hub import xet_routes
from tests.standin_hub.server import CHUNK_BYTES, RefusedError, Reply, Routes

routes = Routes(xet_routes.routes)


@routes.on("POST", r"/{repo}\.git/info/lfs/objects/batch")
def lfs_batch(state, request, repo):
    repo = state.repo(request, repo)
    state.writer(request)
    objects = request.json()["objects"]
    for wanted in objects:
        if wanted["oid"] not in repo.lfs_objects:
            wanted["actions"] = _upload_actions(state, repo, **wanted)
    return Reply({"transfer": "basic", "objects": objects})


def _upload_actions(state, repo, oid, size):
    # Like the Hub's signed storage URLs, these take no token.
    url = f"{state.url}/storage/{repo.name}/{oid}"
    upload = {"href": url}
    if size > state.multipart_bytes:
        numbers = range(1, math.ceil(size / state.multipart_bytes) + 1)
        upload["header"] = {
            "chunk_size": str(state.multipart_bytes),
            **{f"{number:05}": f"{url}/part?number={number}" for number in numbers},
        }
    verify = {"href": f"{state.url}/{repo.name}.git/info/lfs/objects/verify"}
    return {"upload": upload, "verify": verify}


@routes.on("PUT", "/storage/{repo}/{oid}/part")
def lfs_upload_part(state, request, repo, oid):
    part = state.store(request.chunks(), name=f"{secrets.token_hex(8)}.part")
    return Reply(b"", headers={"ETag": part.name})


@routes.on("PUT", "/storage/{repo}/{oid}")
def lfs_upload(state, request, repo, oid):
    return _accept(state, repo, oid, request.chunks())


@routes.on("POST", "/storage/{repo}/{oid}")
def lfs_complete(state, request, repo, oid):
    parts = [state.storage / part["etag"] for part in request.json()["parts"]]
    if oid not in state.repos[repo].lfs_objects:
        _accept(state, repo, oid, (chunk for part in parts for chunk in chunks_of(part)))
    for part in parts:
        part.unlink(missing_ok=True)
    return Reply({})


def chunks_of(path):
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _accept(state, repo, oid, chunks):
    if state.store(chunks).name != oid:
        raise RefusedError(400, "The SHA-256 of the upload does not match")
    with state.lock:
        state.repos[repo].lfs_objects.add(oid)
    return Reply(b"")


@routes.on("POST", r"/{repo}\.git/info/lfs/objects/verify")
def lfs_verify(state, request, repo):
    if request.json()["oid"] not in state.repo(request, repo).lfs_objects:
        raise RefusedError(404, "Object does not exist")
    return Reply({})


@routes.on("GET HEAD", "/{repo}/resolve/{revision}/{path}")
def resolve(state, request, repo, revision, path):
    commit = state.commit_at(state.repo(request, repo), revision)
    headers = {"X-Repo-Commit": commit.oid}
    file = commit.files.get(path)
    if file is None:
        raise RefusedError(404, "Entry not found", "EntryNotFound", headers)
    if not file.lfs:
        return _ranged(request, file.path, headers | {"ETag": f'"{file.blob_id}"'})
    headers["X-Linked-Etag"] = f'"{file.sha256}"'
    headers["X-Linked-Size"] = file.size
    headers["Location"] = f"{state.url}/storage/{repo}/{file.sha256}"
    return Reply(b"", 302, headers)


@routes.on("GET HEAD", "/storage/{repo}/{oid}")
def lfs_download(state, request, repo, oid):
    if oid not in state.repos[repo].lfs_objects:
        raise RefusedError(404, "Object does not exist")
    return _ranged(request, state.storage / oid, {"ETag": f'"{oid}"'})


def _ranged(request, path, headers):
    headers["Accept-Ranges"] = "bytes"
    wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))
    if not wanted:
        return Reply(path, headers=headers)
    size = path.stat().st_size
    first, last = wanted.groups()
    span = range(size)[int(first) : int(last or size) + 1] if first else range(size)[-int(last) :]
    if not span:
        raise RefusedError(416, "Bad range", headers={"Content-Range": f"bytes */{size}"})
    headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
    return Reply(path, 206, headers, span)
