"""Refuses a push that is sure to fail, before the model is converted.

A push that only may fail gets a notice, and is tried.
"""

from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError

from hubport.errors import NetworkError, UsageError
from hubport.hub.account import DISCUSS, WRITE, Account, find_account
from hubport.hub.card import check_card_options
from hubport.hub.card_metadata import front_matter
from hubport.hub.card_section import merge_card, new_card
from hubport.hub.client import LOG_IN, ask_hub, check_repo_id, oidc_resource, refusal_of
from hubport.hub.collection import check_collection
from hubport.hub.ownership import DiscussionsDisabledError, open_pull_requests
from hubport.hub.prose import Prose
from hubport.hub.revision import Revision, find_main
from hubport.hub.tag import check_tag_name, find_tagged
from hubport.hub.upload import validate_card
from hubport.progress import Progress
from hubport.recipe import CardOptions, Delivery

# The conversion decides these two, so what the repo's card has for them is no reason to refuse.
_PLACEHOLDERS = {"library_name": "transformers", "pipeline_tag": "feature-extraction"}
_ROLES_THAT_CANNOT_CREATE = ("no_access", "read")


def check_push(repo: str, card: CardOptions, delivery: Delivery, progress: Progress) -> Revision:
    """Returns main as it is now. Writes nothing, and needs neither the model nor torch."""
    check_card_options(card)
    check_names(repo, tag := delivery.tag)
    given = front_matter(card.given(), repo, _PLACEHOLDERS["pipeline_tag"])
    draft = new_card(_PLACEHOLDERS | given, body="")
    if card.readme:
        draft = Prose.of_readme(card.readme).around(draft, repo, given, marked=True)

    def attempt(api: HfApi) -> Revision:
        account, main = check_access(api, repo, delivery)
        if main.exists and not delivery.direct:
            _check_discussions(main, progress)
        if tag and (tagged := find_tagged(main, tag)):
            progress.notice(
                f"The tag {tag} exists, in commit {tagged.commit}, and hubport never moves a tag: "
                "this publish will fail unless it gives the same model"
            )
        validate_card(api, merge_card(main.card, draft), progress)
        if card.collection:
            check_collection(api, card.collection)
        if account and not (delivery.dry_run or delivery.direct) and account.lacks(DISCUSS, repo):
            progress.notice(
                "The Hub may refuse this token the pull request, or the editing of it: "
                + account.what_to_tick(DISCUSS, repo, exists=main.exists)
            )
        return main

    with progress.step(f"Checking access to {repo}"):
        return ask_hub(f"check access to {repo}", attempt, progress)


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


def _check_discussions(main: Revision, progress: Progress) -> None:
    try:
        # Any other refusal is left to the push, which may not need the list.
        refusal_of(lambda: next(open_pull_requests(main.api, main.repo), None))
    except DiscussionsDisabledError as error:
        if main.identity is None:
            raise
        progress.notice(f"This publish will fail unless main has the same model: {error}")
