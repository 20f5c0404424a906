"""File contents up through Xet: the Hub's token route, and the store (CAS) that it leads to."""

import json
import secrets
import time

from tests.standin_hub.server import RefusedError, Reply, Routes
from tests.standin_hub.xet_formats import chunks_in, recipes_in

routes = Routes()

TOKEN_SECONDS = 900


@routes.on("GET", "/api/models/{repo}/xet-write-token/{ref}")
def xet_token(state, request, repo, ref):
    # For a new pull request the client puts "None" in place of a ref.
    state.committer(request, state.repo(request, repo), "main" if ref == "None" else ref)
    token, expiry = secrets.token_hex(20), int(time.time()) + TOKEN_SECONDS
    state.store([repo.encode()], name=f"{token}.token")
    cas = f"{state.url}/cas"
    return Reply(
        {"casUrl": cas, "accessToken": token, "exp": expiry},
        headers={
            "X-Xet-Cas-Url": cas,
            "X-Xet-Access-Token": token,
            "X-Xet-Token-Expiration": expiry,
        },
    )


@routes.on("GET", "/cas/v1/chunks/{prefix}/{chunk}")
def xet_find_chunk(state, request, prefix, chunk):
    _repo_of_token(state, request)
    raise RefusedError(404, "Chunk not tracked by global deduplication")


@routes.on("POST", "/cas/v1/xorbs/default/{xorb}")
def xet_upload_xorb(state, request, xorb):
    _repo_of_token(state, request)
    is_new = not (state.storage / f"{xorb}.xorb").exists()
    state.store(request.chunks(), name=f"{xorb}.xorb")
    return Reply({"was_inserted": is_new})


@routes.on("POST", "/cas/v2/shards")
def xet_upload_shard(state, request):
    repo = _repo_of_token(state, request)
    for recipe in recipes_in(request.body()):
        if state.store(_assemble(state, recipe)).name != recipe.sha256:
            raise RefusedError(400, "The SHA-256 of the upload does not match")
        with state.lock:
            repo.lfs_objects.add(recipe.sha256)
    events = json.dumps({"type": "result"}) + "\n"
    return Reply(events.encode(), headers={"Content-Type": "application/x-ndjson"})


def _assemble(state, recipe):
    for term in recipe.terms:
        xorb = state.storage / f"{term.xorb}.xorb"
        if not xorb.exists():
            raise RefusedError(400, "The shard refers to a xorb that does not exist")
        yield from chunks_in(xorb.read_bytes(), term.chunks)


def _repo_of_token(state, request):
    """The CAS takes only the tokens of `xet_token`, not the user's own."""
    issued = {path.stem: path for path in state.storage.glob("*.token")}
    if request.token not in issued:
        raise RefusedError(401, "Invalid token")
    return state.repos[issued[request.token].read_text()]
