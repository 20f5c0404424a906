"""What the Hub says of a token, and how a CI job gets one."""

import secrets

from tests.standin_hub.accounts import User
from tests.standin_hub.server import RefusedError, Reply, Routes

routes = Routes()

_EXCHANGE = {
    "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
    "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
}


@routes.on("GET", "/api/whoami-v2")
def whoami(state, request):
    user = state.user(request)
    if user.only_repo:
        raise RefusedError(401, "Invalid username or password.")
    token = {"displayName": "test", "role": "read" if user.read_only else "write"}
    if user.scopes is not None:
        scoped = [
            {"entity": _entity(user, name), "permissions": permissions}
            for name, permissions in user.scopes.items()
            if name != "global"
        ]
        token["role"] = "fineGrained"
        token["fineGrained"] = {"global": user.scopes.get("global", []), "scoped": scoped}
    return Reply(
        {
            "type": "user",
            "name": user.name,
            "orgs": [{"name": org, "roleInOrg": role} for org, role in user.orgs.items()],
            "auth": {"type": "access_token", "accessToken": token},
        }
    )


def _entity(user, name):
    if name in user.groups:
        return {"_id": secrets.token_hex(12), "type": "resource-group"}
    kind = "model" if "/" in name else "user" if name == user.name else "org"
    return {"_id": secrets.token_hex(12), "type": kind, "name": name}


@routes.on("POST", "/oauth/token")
def exchange_token(state, request):
    asked = request.json()
    if not _EXCHANGE.items() <= asked.items():
        return Reply({"error": "invalid_request"}, 400)
    repo, job = asked["resource"], state.id_tokens.get(asked["subject_token"])
    publishers = state.trusted_publishers.get(repo, [])
    if job is None or not any(_matches(claims, job) for claims in publishers):
        return Reply({"error": "invalid_grant"}, 400)
    token = f"hf_jwt_{secrets.token_urlsafe(9)}.{secrets.token_urlsafe(30)}"
    state.users[token] = User(state.oidc_author, {repo.split("/")[0]: "write"}, only_repo=repo)
    return Reply({"access_token": token, "token_type": "bearer", "expires_in": 3600})


def _matches(claims, job):
    """All must match, and exactly. A job on a tag is on no branch."""
    branch = job["ref"].removeprefix("refs/heads/") if "refs/heads/" in job["ref"] else None
    return claims.items() <= (job | {"branch": branch}).items()
