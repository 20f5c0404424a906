"""Where a model is to go, and whether the user may put it there."""

from dataclasses import dataclass
from typing import Any

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError

from hubport.errors import NetworkError, UsageError
from hubport.hub.client import LOG_IN, check_repo_id, oidc_resource
from hubport.hub.retry import insisting
from hubport.hub.revision import Revision, find_main
from hubport.hub.tag import check_tag_name
from hubport.progress import SILENT, Progress

OIDC_AUTHOR = "[OIDC]"
"""To whom the Hub attributes what a trusted publisher does. No account can have this name."""


@dataclass(frozen=True)
class Destination:
    repo: str
    direct: bool = False
    """Commit to main instead of opening a pull request."""
    private: bool = False
    replace: bool = False
    """Delete other people's files that would shadow or alter the new ones."""
    tag: str | None = None


@dataclass(frozen=True)
class Account:
    name: str
    token_role: str | None
    """`read`, `write` or `fineGrained`."""
    org_roles: dict[str, str | None]

    @classmethod
    def of(cls, whoami: dict[str, Any]) -> "Account":
        return cls(
            name=whoami["name"],
            token_role=whoami.get("auth", {}).get("accessToken", {}).get("role"),
            org_roles={org["name"].lower(): org.get("roleInOrg") for org in whoami.get("orgs", [])},
        )

    def may_create_in(self, namespace: str) -> bool:
        """False only where the Hub is sure to refuse."""
        if namespace.lower() in self.org_roles:
            return self.org_roles[namespace.lower()] != "read"
        # A fine-grained token need not reveal its owner's organisations.
        return namespace.lower() == self.name.lower() or self.token_role == "fineGrained"


def check_access(destination: Destination, progress: Progress = SILENT) -> None:
    """Fail now if a push is sure to fail later. Writes nothing."""
    check_destination(destination)
    insisting(f"check access to {destination.repo}", lambda api: enter(api, destination), progress)


def check_destination(destination: Destination) -> None:
    """What can be refused without asking the Hub."""
    check_repo_id(destination.repo)
    if destination.tag is not None:
        check_tag_name(destination.tag)


def enter(
    api: HfApi, destination: Destination, *, to_write: bool = True
) -> tuple[str | None, Revision | None]:
    """The name under which the token writes, and the repo's main branch, where they exist."""
    account = find_account(api)
    main = find_main(api, destination.repo)
    if to_write:
        check_permissions(api, destination, account, main)
    check_visibility(destination, main)
    return (account.name if account else None), main


def find_account(api: HfApi) -> Account | None:
    """The token's owner, or None without a token."""
    if not api.token:
        return None
    if oidc_resource() or (get_token() or "").startswith("hf_jwt_"):
        # Such a token is a repo's and no user's, so whoami may refuse it.
        return Account(OIDC_AUTHOR, token_role="write", org_roles={})
    try:
        return Account.of(api.whoami())
    except HfHubHTTPError as refusal:
        if refusal.response.status_code != 401:
            raise
    raise NetworkError("the Hub does not accept the token", hint=LOG_IN)


def check_permissions(
    api: HfApi, destination: Destination, account: Account | None, main: Revision | None
) -> None:
    repo = destination.repo
    if account is None:
        raise NetworkError(f"publishing to {repo} needs a Hugging Face token", hint=LOG_IN)
    if account.token_role == "read":
        raise NetworkError(f"the token of {account.name} is read-only", hint=LOG_IN)
    if account.name == OIDC_AUTHOR:
        _check_trusted_publisher(repo, main)
    elif main is None:
        namespace, name = repo.split("/")
        if not account.may_create_in(namespace):
            raise NetworkError(
                f"{repo} does not exist or is private, and {account.name} cannot create it",
                hint=f"ask for write access to {namespace}, or publish to {account.name}/{name}",
            )
    elif destination.direct and not _may_write(api, repo):
        raise NetworkError(
            f"{account.name} has no write access to {repo}",
            hint="leave out --direct to open a pull request",
        )


def check_visibility(destination: Destination, main: Revision | None) -> None:
    if destination.private and main is not None and not main.private:
        raise UsageError(
            f"--private was given, but {destination.repo} is public, and so are its pull requests",
            hint="make the repo private in its settings, or leave out --private",
        )


def _check_trusted_publisher(repo: str, main: Revision | None) -> None:
    if (resource := oidc_resource() or repo).lower() != repo.lower():
        raise NetworkError(
            f"the OIDC token is for {resource}, and cannot write to {repo}",
            hint=f"set HF_OIDC_RESOURCE to {repo}",
        )
    if main is None:
        raise NetworkError(
            f"{repo} does not exist or is private, and an OIDC token cannot create it",
            hint="create it on the Hub, and add a trusted publisher in its settings",
        )


def _may_write(api: HfApi, repo: str) -> bool:
    try:
        api.auth_check(repo, write=True)
    except HfHubHTTPError as refusal:
        if refusal.response.status_code not in (401, 403):
            raise
        return False
    return True
