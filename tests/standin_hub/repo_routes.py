"""Repos, their refs and their listings."""

from pathlib import PurePosixPath
from urllib.parse import urlencode

from tests.standin_hub.server import RefusedError, Reply, Routes

routes = Routes()

MODELS_PER_PAGE = 60
"""The Hub has 1,000."""


@routes.on("POST", "/api/repos/create")
def create_repo(state, request):
    user, wanted = state.writer(request), request.json()
    namespace = wanted["organization"] or user.name
    name = f"{namespace}/{wanted['name']}"
    if not user.may_create_in(namespace):
        raise RefusedError(403, f"You don't have the rights to create a model under {namespace}")
    created = {"url": f"{state.url}/{name}", "name": name}
    with state.lock:
        if name in state.repos:
            return Reply({"error": "You already created this model repo", **created}, 409)
        state.create_repo(name, user.name, private=wanted.get("visibility") == "private")
    return Reply(created)


@routes.on("GET", "/api/models")
def list_models(state, request):
    """A page, with the next in a Link header. It has only the fields that are to be expanded."""
    user = state.user(request) if request.token else None
    start, author = int(request.query.get("cursor", 0)), request.query["author"]
    repos = [
        repo
        for name, repo in sorted(state.repos.items())
        if name.startswith(f"{author}/") and (not repo.private or (user and user.may_see(repo)))
    ]
    page = []
    for repo in repos[start : start + MODELS_PER_PAGE]:
        commit = repo.find_commit("main")
        siblings = [{"rfilename": path} for path in sorted(commit.files)]
        fields = {"sha": commit.oid, "private": repo.private, "siblings": siblings}
        page.append({"id": repo.name, **{key: fields[key] for key in request.each("expand")}})
    query = {"author": author, "expand": request.each("expand"), "cursor": start + MODELS_PER_PAGE}
    link = {"Link": f'<{state.url}/api/models?{urlencode(query, doseq=True)}>; rel="next"'}
    return Reply(page, headers=link if repos[start + MODELS_PER_PAGE :] else {})


@routes.on("GET", "/api/models/{repo}/auth-check(?:/{access})?")
def auth_check(state, request, repo, access=None):
    repo = state.repo(request, repo)
    if access == "write" and not state.user(request).may_write(repo):
        raise RefusedError(403, "You do not have write access to this repository")
    return Reply(b"OK")


@routes.on("GET", "/api/models/{repo}/refs")
def list_refs(state, request, repo):
    def listed(kind, commits):
        return [
            {"name": name, "ref": f"refs/{kind}/{name}", "targetCommit": commit.oid}
            for name, commit in commits.items()
            if not name.startswith("refs/")
        ]

    repo = state.repo(request, repo)
    branches, tags = listed("heads", repo.refs), listed("tags", repo.tags)
    return Reply({"branches": branches, "tags": tags, "converts": []})


@routes.on("POST", "/api/models/{repo}/tag/{revision}")
def create_tag(state, request, repo, revision):
    repo, tag = _writable(state, request, repo), request.json()["tag"]
    with state.lock:
        if tag in repo.tags:
            raise RefusedError(409, "Tag reference exists already")
        repo.tags[tag] = state.commit_at(repo, revision)
    return Reply({})


@routes.on("POST", "/api/models/{repo}/branch/{branch}")
def create_branch(state, request, repo, branch):
    repo = _writable(state, request, repo)
    with state.lock:
        if branch in repo.refs:
            raise RefusedError(409, "Reference already exists")
        repo.refs[branch] = state.commit_at(repo, request.json().get("startingPoint", "main"))
    return Reply({})


@routes.on("DELETE", "/api/models/{repo}/branch/{branch}")
def delete_branch(state, request, repo, branch):
    if _writable(state, request, repo).refs.pop(branch, None) is None:
        raise RefusedError(404, f"Invalid rev id: {branch}", "RevisionNotFound")
    return Reply({})


def _writable(state, request, name):
    repo = state.repo(request, name)
    if not state.writer(request).may_write(repo):
        raise RefusedError(403, "You do not have write access to this repository")
    return repo


@routes.on("GET", "/api/models/{repo}(?:/revision/{revision})?")
def model_info(state, request, repo, revision="main"):
    repo = state.repo(request, repo)
    commit = state.commit_at(repo, revision)
    siblings = [
        {"rfilename": path, **(_blob(file, "blobId", "sha256") if request.flag("blobs") else {})}
        for path, file in sorted(commit.files.items())
    ]
    return Reply(
        {"id": repo.name, "sha": commit.oid, "private": repo.private, "siblings": siblings}
    )


@routes.on("GET", "/api/models/{repo}/tree/{revision}(?:/{path})?")
def tree(state, request, repo, revision, path="."):
    commit = state.commit_at(state.repo(request, repo), revision)
    entries = {}
    for name, file in commit.files.items():
        entries[name] = {"type": "file", **_blob(file, "oid", "oid")}
        for parent in PurePosixPath(name).parents[:-1]:
            entries[str(parent)] = {"type": "directory", "oid": commit.oid, "size": 0}
    depth = None if request.flag("recursive") else 1
    listed = [
        {"path": name, **entry}
        for name, entry in sorted(entries.items())
        if PurePosixPath(path) in PurePosixPath(name).parents[:depth]
    ]
    if not listed and path != ".":
        raise RefusedError(404, f"{path} does not exist on {revision}", "EntryNotFound")
    return Reply(listed)


def _blob(file, git_key, lfs_key):
    """The two listings give the same facts under different names."""
    facts = {git_key: file.blob_id, "size": file.size}
    if file.lfs:
        facts["lfs"] = {lfs_key: file.sha256, "size": file.size, "pointerSize": len(file.pointer)}
    return facts
