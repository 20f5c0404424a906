"""Refuses a push that is sure to fail, before the model is converted.

A push that only may fail gets a notice, and is tried.
"""

from huggingface_hub import HfApi

from hubport.hub.access import check_access, check_names
from hubport.hub.account import DISCUSS
from hubport.hub.card import check_card_options
from hubport.hub.card_section import merge_card, new_card
from hubport.hub.client import ask_hub, refusal_of
from hubport.hub.ownership import DiscussionsDisabledError, open_pull_requests
from hubport.hub.revision import Revision
from hubport.hub.tag import find_tagged
from hubport.hub.upload import validate_card
from hubport.progress import Progress
from hubport.recipe import CardOptions, Delivery

# The conversion decides these two, so what the repo's card has for them is no reason to refuse.
_PLACEHOLDERS = {"library_name": "transformers", "pipeline_tag": "feature-extraction"}


def check_push(repo: str, card: CardOptions, delivery: Delivery, progress: Progress) -> None:
    """Writes nothing, and needs neither the model nor torch."""
    check_card_options(card)
    check_names(repo, tag := delivery.tag)
    draft = new_card(_PLACEHOLDERS | card.given(), body="")

    def attempt(api: HfApi) -> None:
        account, main = check_access(api, repo, delivery)
        if main.exists and not delivery.direct:
            _check_discussions(main, progress)
        if tag and (tagged := find_tagged(main, tag)):
            progress.notice(
                f"The tag {tag} exists, in commit {tagged.commit}, and hubport never moves a tag: "
                "this publish will fail unless it gives the same model"
            )
        validate_card(api, merge_card(main.card, draft), progress)
        if account and not (delivery.dry_run or delivery.direct) and account.lacks(DISCUSS, repo):
            progress.notice(
                "The Hub may refuse this token the pull request, or the editing of it: "
                + account.what_to_tick(DISCUSS, repo, exists=main.exists)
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
