"""A collection on the Hub, to which a published repo is added."""

from functools import partial

from huggingface_hub import HfApi

from hubport.errors import UsageError
from hubport.hub.client import ask_hub, refusal_of
from hubport.progress import Progress


def check_collection(api: HfApi, slug: str) -> None:
    if refusal := refusal_of(partial(api.get_collection, slug)):
        raise UsageError(
            f"the Hub does not show the collection {slug} ({refusal})",
            hint="create it on the Hub, and give the end of its URL",
        )


def add_to_collection(repo: str, slug: str, progress: Progress) -> None:
    """The model is on the Hub by now, so what the Hub refuses is a notice and no failure."""

    def attempt(api: HfApi) -> str | None:
        return refusal_of(partial(api.add_collection_item, slug, repo, "model", exists_ok=True))

    if refusal := ask_hub(f"add {repo} to the collection {slug}", attempt, progress):
        progress.notice(f"The Hub refused to add {repo} to the collection {slug} ({refusal})")
