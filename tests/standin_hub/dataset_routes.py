"""Public dataset repos, to read from: the routes of a model, under another prefix.

`serve_datasets` adds them. Seed such a repo as `datasets/org/name`.
"""

from functools import wraps

from tests.standin_hub import hub, repo_routes, transfer_routes
from tests.standin_hub.server import Routes

_PATHS = {
    "/api/datasets/{repo}(?:/revision/{revision})?": repo_routes.model_info,
    "/api/datasets/{repo}/tree/{revision}(?:/{path})?": repo_routes.tree,
    "/datasets/{repo}/resolve/{revision}/{path}": transfer_routes.resolve,
    "/storage/datasets/{repo}/{oid}": transfer_routes.lfs_download,
}


def serve_datasets(monkeypatch):
    routes = Routes(hub.ROUTES)
    for path, handler in _PATHS.items():
        routes.on("GET HEAD", path)(_for_datasets(handler))
    monkeypatch.setattr(hub, "ROUTES", routes)


def _for_datasets(handler):
    @wraps(handler)
    def handle(state, request, repo, **arguments):
        return handler(state, request, f"datasets/{repo}", **arguments)

    return handle
