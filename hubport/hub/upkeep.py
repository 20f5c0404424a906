"""What follows the commit on a pull request: a true description, and no second pull request.

The model is on the Hub by now, so what the Hub refuses here is a notice and no failure.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from huggingface_hub import HfApi

from hubport.hub.pull_request import PullRequest
from hubport.hub.refusal import refusal_of
from hubport.progress import Progress


@dataclass(frozen=True)
class Upkeep:
    api: HfApi
    kept: PullRequest
    progress: Progress

    def describe(self, title: str, text: str, *, model: str, head: str) -> None:
        api, kept = self.api, self.kept
        rename = partial(api.rename_discussion, kept.repo, kept.number, title)
        if title != kept.title and (refusal := refusal_of(rename)):
            self.progress.notice(f"The Hub refused to change the title of {kept.url} ({refusal})")
        # The marker goes last, so a run that dies before this point is finished by the next.
        if not (refusal := refusal_of(partial(kept.describe, api, text, model))):
            return
        said = f"The Hub refused to edit the description of {kept.url} ({refusal})"
        if kept.described_model == model and not kept.commented_commits:
            self.progress.notice(said)
        elif head in kept.commented_commits or not refusal_of(
            partial(kept.describe_in_comment, api, text, head)
        ):
            self.progress.notice(f"{said}, so a comment holds the new one")
        else:
            self.progress.notice(
                f"{said}, and a comment too, so it describes an earlier model: "
                "close it and publish again"
            )

    def close_copy(self, copy: PullRequest) -> None:
        comment = f"#{self.kept.number} holds the same model."
        self._close(copy, comment, f"a copy of {self.kept.url}")

    def close_replaced(self, replaced: Mapping[PullRequest, str]) -> None:
        for old, obstacle in replaced.items():
            comment = (
                f"#{self.kept.number} replaces this pull request, because {obstacle}. "
                "What others committed here is not carried over."
            )
            self._close(old, comment, f"which {self.kept.url} replaces, because {obstacle}")

    def _close(self, other: PullRequest, comment: str, why: str) -> None:
        if refusal := refusal_of(partial(other.close, self.api, comment)):
            self.progress.notice(
                f"Close {other.url}, {why}: the Hub does not let this token ({refusal})"
            )
        else:
            self.progress.notice(f"Closed {other.url}, {why}")
