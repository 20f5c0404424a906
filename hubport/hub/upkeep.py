"""After the commit: updates the pull request's description, and closes the other ones.

The model is on the Hub by now, so what the Hub refuses here is a notice and no failure.
"""

from collections.abc import Iterable, Mapping

from hubport.hub.client import refusal_of
from hubport.hub.pull_request import PullRequest
from hubport.progress import Progress


def update_description(
    kept: PullRequest, title: str, text: str, model: str, head: str, progress: Progress
) -> None:
    if title != kept.title and (refusal := refusal_of(lambda: kept.rename(title))):
        progress.notice(f"The Hub refused to change the title of {kept.url} ({refusal})")
    # The marker goes last, so a run that dies before this point is finished by the next.
    if not (refusal := refusal_of(lambda: kept.describe(text, model))):
        return
    said = f"The Hub refused to edit the description of {kept.url} ({refusal})"
    if kept.described_model == model and not kept.commented_commits:
        progress.notice(said)
    elif head in kept.commented_commits or not refusal_of(lambda: kept.comment(text, head)):
        progress.notice(f"{said}, so a comment holds the new one")
    else:
        progress.notice(
            f"{said}, and a comment too, so it describes an earlier model: "
            "close it and publish again"
        )


def close_others(
    kept: PullRequest,
    copies: Iterable[PullRequest],
    replaced: Mapping[PullRequest, str],
    progress: Progress,
) -> None:
    def close(other: PullRequest, comment: str, why: str) -> None:
        if refusal := refusal_of(lambda: other.close(comment)):
            progress.notice(
                f"Close {other.url}, {why}: the Hub does not let this token ({refusal})"
            )
        else:
            progress.notice(f"Closed {other.url}, {why}")

    for copy in copies:
        close(copy, f"#{kept.number} holds the same model.", f"a copy of {kept.url}")
    for old, obstacle in replaced.items():
        comment = (
            f"#{kept.number} replaces this pull request, because {obstacle}. "
            "What others committed here is not carried over."
        )
        close(old, comment, f"which {kept.url} replaces, because {obstacle}")
