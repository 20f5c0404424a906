"""Finds out before the long work, and without the model, that a push is sure to fail.

What only may fail gets a notice, and is left to the push.
"""

import yaml
from huggingface_hub import HfApi

from hubport.hub.access import Destination, check_destination, enter
from hubport.hub.account import DISCUSS
from hubport.hub.card_section import SECTION_END, SECTION_START, merge_card
from hubport.hub.client import ask_hub
from hubport.hub.ownership import DiscussionsDisabledError, open_pull_requests
from hubport.hub.refusal import refusal_of
from hubport.hub.revision import Revision
from hubport.hub.tag import find_tagged
from hubport.hub.upload import validate_card
from hubport.progress import Progress
from hubport.recipe import CardOptions

# The conversion decides these two, so what the repo's card has for them is no reason to refuse.
_PLACEHOLDERS = {"library_name": "transformers", "pipeline_tag": "feature-extraction"}


def check_push(
    destination: Destination, card: CardOptions, *, dry_run: bool, progress: Progress
) -> None:
    """Writes nothing. A dry run is spared the checks that need a write token."""
    check_destination(destination)
    repo, tag = destination.repo, destination.tag

    def attempt(api: HfApi) -> None:
        account, main = enter(api, destination, to_write=not dry_run)
        if main and not destination.direct:
            _check_discussions(main, progress)
        if main and tag and (tagged := find_tagged(main, tag)):
            progress.notice(
                f"The tag {tag} exists, in commit {tagged.commit}, and hubport never moves a tag: "
                "this publish will fail unless it gives the same model"
            )
        validate_card(api, merge_card(main.card if main else None, _draft(card)), progress)
        if account and not (dry_run or destination.direct) and account.lacks(DISCUSS, repo):
            progress.notice(
                "The Hub may refuse this token the pull request, or the editing of it: "
                + account.what_to_tick(DISCUSS, repo, exists=main is not None)
            )

    with progress.step(f"Checking access to {repo}"):
        ask_hub(f"check access to {repo}", attempt, progress)


def _check_discussions(main: Revision, progress: Progress) -> None:
    try:
        # Any other refusal is left to the push, which may not need the list.
        refusal_of(lambda: next(open_pull_requests(main.api, main.repo), None))
    except DiscussionsDisabledError as error:
        if main.identity is None:
            raise
        progress.notice(f"This publish will fail unless main has the same model: {error}")


def _draft(card: CardOptions) -> str:
    header = yaml.safe_dump(_PLACEHOLDERS | card.given(), allow_unicode=True)
    return f"---\n{header}---\n\n{SECTION_START}\n{SECTION_END}\n"
