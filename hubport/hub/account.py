"""Whose token it is, and which permissions it has."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError

from hubport.errors import NetworkError
from hubport.hub.client import LOG_IN, oidc_resource

WRITE = "repo.write"
DISCUSS = "discussion.write"

_known: ContextVar[dict[str | None, dict[str, Any]]] = ContextVar("accounts")

# The boxes on the Hub's page for a fine-grained token, by permission and by kind of scope.
_BOXES = {
    WRITE: {
        "user": "Write access to contents/settings of all repos under your personal namespace",
        "org": "Write access to contents/settings of all repos in selected organizations",
        "model": "Write access to contents/settings of selected repos",
    },
    DISCUSS: {
        "user": "Interact with discussions / Open PRs on repos under your personal namespace",
        "org": "Interact with discussions / Open pull requests on repos in selected organizations",
        "model": "Interact with discussions / Open pull requests on selected repos",
        "global": "Interact with discussions / Open PRs on external repos",
    },
}


@dataclass(frozen=True)
class Account:
    name: str | None
    """None for a trusted publisher, whose token is a repo's and no user's."""
    token_role: str | None = None
    """`read`, `write` or `fineGrained`."""
    org_roles: dict[str, str | None] = field(default_factory=dict)
    fine_grained: dict[str, Any] | None = None
    """The token's `global` and `scoped` permissions, where it has them."""

    def is_named(self, namespace: str) -> bool:
        return self.name is not None and self.name.lower() == namespace.lower()

    def lacks(self, permission: str, repo: str) -> bool:
        """True only if the token is fine-grained, and no scope that may cover the repo has it."""
        if self.fine_grained is None:
            return False
        granted = set(self.fine_grained.get("global", ()))
        for scope in self.fine_grained.get("scoped", ()):
            if _may_cover(scope["entity"], repo):
                granted.update(scope["permissions"])
        if "repo.content.write" in granted:
            granted.add(WRITE)
        return permission not in granted

    def what_to_tick(self, permission: str, repo: str, *, exists: bool = True) -> str:
        """The narrowest box that gives the permission. A missing repo cannot be selected."""
        namespace, boxes = repo.partition("/")[0], _BOXES[permission]
        if self.is_named(namespace):
            box = f'"{boxes["user"]}"'
        elif not exists:
            box = f'"{boxes["org"]}" for {namespace}'
        else:
            box = f'"{boxes["model"]}" for {repo}'
            if "global" in boxes and namespace.lower() not in self.org_roles:
                box = f'"{boxes["global"]}" or, if you are a member of {namespace}, {box}'
        return f"in the token's settings on the Hub, tick {box}"


@contextmanager
def asking_once() -> Iterator[None]:
    """In the block, each token's owner is looked up only once: the Hub limits that strictly."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def find_account(api: HfApi) -> Account | None:
    """The token's owner, or None without a token."""
    if not api.token:
        return None
    if oidc_resource() or (get_token() or "").startswith("hf_jwt_"):
        return Account(name=None)
    try:
        known = _known.get({})
        whoami = known[get_token()] = known.get(get_token()) or api.whoami()
    except HfHubHTTPError as refusal:
        if refusal.response.status_code != 401:
            raise
        raise NetworkError("the Hub does not accept the token", hint=LOG_IN) from None
    token = whoami.get("auth", {}).get("accessToken", {})
    return Account(
        name=whoami["name"],
        token_role=token.get("role"),
        org_roles={org["name"].lower(): org.get("roleInOrg") for org in whoami.get("orgs", [])},
        fine_grained=token.get("fineGrained") if token.get("role") == "fineGrained" else None,
    )


def _may_cover(entity: dict[str, str], repo: str) -> bool:
    """The Hub need not name an entity, and does not say which repos a resource group holds."""
    wanted = {"model": repo, "user": (owner := repo.partition("/")[0]), "org": owner}
    if entity["type"] not in wanted:
        return entity["type"] == "resource-group"
    name = entity.get("name")
    return name is None or name.lower() == wanted[entity["type"]].lower()
