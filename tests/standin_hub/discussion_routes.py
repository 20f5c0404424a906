"""Pull requests and their comments."""

from tests.standin_hub.repo import Comment
from tests.standin_hub.server import RefusedError, Reply, Routes

routes = Routes()

PAGE_SIZE = 50
CREATED_AT = "2025-01-01T00:00:00.000Z"


@routes.on("GET", "/api/models/{repo}/discussions")
def list_discussions(state, request, repo):
    repo, query = state.repo(request, repo), request.query
    state.check_discussions(repo)
    statuses = {"open": ["open"], "closed": ["closed", "merged"]}.get(query.get("status"))
    matching = [
        _summary(repo, pull)
        for pull in reversed(repo.pull_requests)
        if query.get("author", pull.author) == pull.author
        and query.get("type") != "discussion"
        and (statuses is None or pull.status in statuses)
    ]
    start = int(query.get("p", 0)) * PAGE_SIZE
    page = matching[start : start + PAGE_SIZE]
    return Reply({"discussions": page, "count": len(matching), "start": start})


@routes.on("GET", "/api/models/{repo}/discussions/{number}")
def discussion(state, request, repo, number):
    repo, pull = _find(state, request, repo, number)
    conflicts = repo.conflicts_of(pull) if pull.status == "open" else []
    return Reply(
        {
            **_summary(repo, pull),
            "events": [_comment_event(comment) for comment in pull.comments],
            "changes": {"base": "refs/heads/main"},
            "filesWithConflicts": True if conflicts and repo.hides_conflicts else conflicts,
        }
    )


@routes.on("POST", "/api/models/{repo}/discussions/{number}/title")
def rename_discussion(state, request, repo, number):
    repo, pull = _find(state, request, repo, number)
    user = _participant(state, request, repo)
    if user.name != pull.author and not user.may_write(repo):
        raise RefusedError(403, "You cannot rename this discussion")
    change = {"from": pull.title, "to": request.json()["title"]}
    pull.title = change["to"]
    return Reply({"newTitle": _event("0" * 24, "title-change", user.name, change)})


@routes.on("POST", "/api/models/{repo}/discussions/{number}/status")
def change_status(state, request, repo, number):
    repo, pull = _find(state, request, repo, number)
    user, wanted = _participant(state, request, repo), request.json()
    if user.name != pull.author and not user.may_write(repo):
        raise RefusedError(403, "You cannot change the status of this discussion")
    pull.status = wanted["status"]
    if "comment" in wanted:
        pull.comments.append(Comment(user.name, wanted["comment"]))
    change = {"status": pull.status}
    return Reply({"newStatus": _event("0" * 24, "status-change", user.name, change)})


@routes.on("POST", "/api/models/{repo}/discussions/{number}/comment")
def add_comment(state, request, repo, number):
    repo, pull = _find(state, request, repo, number)
    comment = Comment(_participant(state, request, repo).name, request.json()["comment"])
    pull.comments.append(comment)
    return Reply({"newMessage": _comment_event(comment)}, 201)


@routes.on("POST", "/api/models/{repo}/discussions/{number}/comment/{comment_id}/edit")
def edit_comment(state, request, repo, number, comment_id):
    repo, pull = _find(state, request, repo, number)
    user = _participant(state, request, repo)
    comment = next((comment for comment in pull.comments if comment.id == comment_id), None)
    if comment is None or not (comment.author == user.name or user.may_write(repo)):
        raise RefusedError(403, "You cannot edit this comment")
    comment.text, comment.edited = request.json()["content"], True
    return Reply({"updatedComment": _comment_event(comment)})


def _participant(state, request, repo):
    user = state.writer(request)
    if not user.may_discuss(repo):
        raise RefusedError(403, "Authorization error.")
    return user


def _find(state, request, name, number):
    repo = state.repo(request, name)
    state.check_discussions(repo)
    if pull := repo.find_pull_request(f"refs/pr/{number}"):
        return repo, pull
    raise RefusedError(404, f"No discussion found matching num #{number}")


def _summary(repo, pull):
    return {
        "num": pull.number,
        "title": pull.title,
        "status": pull.status,
        **_by(pull.author),
        "createdAt": CREATED_AT,
        "repo": {"name": repo.name, "type": "model"},
        "isPullRequest": True,
    }


def _comment_event(comment):
    data = {"edited": comment.edited, "hidden": False, "latest": {"raw": comment.text}}
    return _event(comment.id, "comment", comment.author, data)


def _event(event_id, kind, author, data):
    return {
        "id": event_id,
        "type": kind,
        "createdAt": CREATED_AT,
        **_by(author),
        "data": data,
    }


def _by(author):
    """What a deleted account wrote has no author."""
    return {"author": {"name": author}} if author else {}
