"""Where a model is to go, and whether the user may put it there."""

from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError

from hubport.errors import NetworkError, UsageError
from hubport.hub.account import DISCUSS, WRITE, Account, find_account
from hubport.hub.client import LOG_IN, check_repo_id, oidc_resource
from hubport.hub.revision import Revision, find_main
from hubport.hub.tag import check_tag_name
from hubport.recipe import Delivery

_ROLES_THAT_CANNOT_CREATE = ("no_access", "read")


def check_names(repo: str, tag: str | None) -> None:
    """What can be refused without asking the Hub."""
    check_repo_id(repo)
    if tag is not None:
        check_tag_name(tag)


def check_access(api: HfApi, repo: str, delivery: Delivery) -> tuple[Account | None, Revision]:
    """Return the token's owner and the main branch. A dry run needs no permission to write."""
    account, main = find_account(api), find_main(api, repo)
    if not delivery.dry_run:
        _check_permissions(account, main, direct=delivery.direct)
    check_visibility(main, delivery)
    return account, main


def check_visibility(main: Revision, delivery: Delivery) -> None:
    if delivery.private and main.exists and not main.private:
        raise UsageError(
            f"--private was given, but {main.repo} is public, and so are its pull requests",
            hint="make the repo private in its settings, or leave out --private",
        )


def _check_permissions(account: Account | None, main: Revision, *, direct: bool) -> None:
    repo = main.repo
    if account is None:
        raise NetworkError(f"publishing to {repo} needs a Hugging Face token", hint=LOG_IN)
    if account.token_role == "read":
        raise NetworkError(f"the token of {account.name} is read-only", hint=LOG_IN)
    if account.name is None:
        _check_trusted_publisher(repo, main)
    elif not main.exists:
        _check_may_create(repo, account)
    elif direct:
        _check_may_commit(main.api, repo, account)
    elif account.lacks(DISCUSS, repo) and account.lacks(WRITE, repo):
        raise NetworkError(
            f"the fine-grained token of {account.name} may not open a pull request on {repo}",
            hint=account.what_to_tick(DISCUSS, repo),
        )


def _check_trusted_publisher(repo: str, main: Revision) -> None:
    if (resource := oidc_resource() or repo).lower() != repo.lower():
        raise NetworkError(
            f"the OIDC token is for {resource}, and cannot write to {repo}",
            hint=f"set HF_OIDC_RESOURCE to {repo}",
        )
    if not main.exists:
        raise NetworkError(
            f"{repo} does not exist or is private, and an OIDC token cannot create it",
            hint="create it on the Hub, and add a trusted publisher in its settings",
        )


def _check_may_create(repo: str, account: Account) -> None:
    namespace, name = repo.split("/")
    cannot = f"{repo} does not exist or is private, and {account.name} cannot create it"
    if (role := account.org_roles.get(namespace.lower())) in _ROLES_THAT_CANNOT_CREATE:
        raise NetworkError(
            f"{cannot} with the role {role} in {namespace}",
            hint="ask for the role contributor or write, create the repo on the Hub in a resource "
            f"group of yours, or publish to {account.name}/{name}",
        )
    is_member = account.is_named(namespace) or namespace.lower() in account.org_roles
    # A fine-grained token need not reveal its owner's organisations.
    if not is_member and account.token_role != "fineGrained":
        raise NetworkError(
            cannot, hint=f"ask for write access to {namespace}, or publish to {account.name}/{name}"
        )
    if account.lacks(WRITE, repo):
        raise NetworkError(
            f"{cannot} with this fine-grained token",
            hint=account.what_to_tick(WRITE, repo, exists=False),
        )


def _check_may_commit(api: HfApi, repo: str, account: Account) -> None:
    """The Hub is asked, because it alone knows a contributor's repos and the resource groups."""
    if account.lacks(WRITE, repo):
        raise NetworkError(
            f"the fine-grained token of {account.name} may not commit to {repo}",
            hint=f"{account.what_to_tick(WRITE, repo)}, or leave out --direct",
        )
    try:
        api.auth_check(repo, write=True)
    except HfHubHTTPError as refusal:
        if refusal.response.status_code not in (401, 403):
            raise
        raise NetworkError(
            f"{account.name} has no write access to {repo}",
            hint="leave out --direct to open a pull request",
        ) from None
