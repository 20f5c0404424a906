"""Tells hubport's own pull requests from everyone else's.

Anyone can copy the marker, and a writer's token can commit to anyone's pull request, so the author
must match too. But the Hub does not tell a trusted publisher under which name it appears. Its pull
request is known by what no stranger can have: an author whose name is no account's, or failing
that a branch that names the pull request, which takes write access to create.
"""

import re
from collections.abc import Iterator
from functools import partial

from huggingface_hub import Discussion, HfApi
from huggingface_hub.errors import HfHubHTTPError

from hubport.errors import NetworkError
from hubport.hub.account import Account
from hubport.hub.client import refusal_of
from hubport.hub.pull_request import PullRequest
from hubport.progress import Progress

_ACCOUNT_NAME = re.compile(r"[\w.-]*")
_CLAIM = re.compile(r"hubport-opened-pr-(\d+)")
_NO_AUTHOR = "deleted"
"""What the client calls every author that the Hub does not name."""


class DiscussionsDisabledError(NetworkError):
    """The repo takes no pull requests."""


def open_pull_requests(api: HfApi, repo: str) -> Iterator[Discussion]:
    try:
        listed = api.get_repo_discussions(
            repo, discussion_type="pull_request", discussion_status="open"
        )
        # A mirror may ignore the filters.
        yield from (each for each in listed if each.status in ("open", "draft"))
    except HfHubHTTPError as refusal:
        if "discussions are disabled" not in (refusal.server_message or "").lower():
            raise
        raise DiscussionsDisabledError(
            f"{repo} has discussions and pull requests disabled",
            hint="commit to main with --direct, or enable them in the repo's settings",
        ) from None


def find_own_pull_requests(
    api: HfApi, repo: str, account: Account, known: PullRequest | None = None
) -> list[PullRequest]:
    """The open ones, oldest first, so that every run settles on the same.

    One that is `known` to be ours shows under which name a trusted publisher appears.
    """
    claimed = set() if account.name else _claims(api, repo).keys()

    def is_ours(candidate: Discussion) -> bool:
        if account.name:
            return candidate.author == account.name != _NO_AUTHOR
        is_namesake = known is not None and candidate.author == known.author != _NO_AUTHOR
        return is_namesake or _is_synthetic(candidate.author) or candidate.num in claimed

    numbers = sorted({each.num for each in open_pull_requests(api, repo) if is_ours(each)})
    found = (PullRequest.fetch(api, repo, number) for number in numbers)
    return [pull_request for pull_request in found if pull_request]


def claim(ours: PullRequest, account: Account, progress: Progress) -> None:
    """Create the branch that marks `ours`, if one is needed. Delete those of closed ones."""
    if account.name or _is_synthetic(ours.author):
        return
    api = ours.api
    claims = _claims(api, ours.repo)
    if ours.number in claims:
        return
    branch = f"hubport-opened-pr-{ours.number}"
    if refusal := refusal_of(partial(api.create_branch, ours.repo, branch=branch, exist_ok=True)):
        progress.notice(
            f"The Hub refused the branch {branch} ({refusal}), "
            f"so a later run will not recognise {ours.url} and will open another"
        )
    for number in claims.keys() - {each.num for each in open_pull_requests(api, ours.repo)}:
        refusal_of(partial(api.delete_branch, ours.repo, branch=claims[number]))


def _is_synthetic(author: str) -> bool:
    return not _ACCOUNT_NAME.fullmatch(author)


def _claims(api: HfApi, repo: str) -> dict[int, str]:
    """The branches that name a pull request, by its number."""
    found = (_CLAIM.fullmatch(branch.name) for branch in api.list_repo_refs(repo).branches)
    return {int(match[1]): match[0] for match in found if match}
