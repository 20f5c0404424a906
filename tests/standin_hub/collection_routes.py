"""Collections, which belong to a user or an organisation."""

from tests.standin_hub.server import RefusedError, Reply, Routes

routes = Routes()


@routes.on("GET", "/api/collections/{repo}")
def get_collection(state, _, repo):
    if repo not in state.collections:
        raise RefusedError(404, "Collection not found")
    items = [
        {"_id": f"{n:024x}", "id": each, "type": "model", "position": n}
        for n, each in enumerate(state.collections[repo])
    ]
    owner, _, title = repo.partition("/")
    facts = {"position": 0, "private": False, "theme": "blue", "upvotes": 0}
    named = {"slug": repo, "title": title, "owner": {"name": owner}}
    return Reply({**named, **facts, "items": items, "lastUpdated": "2025-01-01T00:00:00.000Z"})


@routes.on("POST", "/api/collections/{repo}/items")
def add_collection_item(state, request, repo):
    get_collection(state, request, repo)
    if not state.writer(request).may_create_in(repo.partition("/")[0]):
        raise RefusedError(403, "You cannot edit this collection")
    if (item := request.json()["item"]["id"]) in state.collections[repo]:
        raise RefusedError(409, "Item already in collection")
    state.collections[repo].append(item)
    return get_collection(state, request, repo)
