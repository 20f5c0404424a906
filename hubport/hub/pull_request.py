"""Recognises hubport's own pull request, by its author and a marker in its description."""

import re
from dataclasses import dataclass

from huggingface_hub import DiscussionComment, DiscussionWithDetails, HfApi

_MARKER = re.compile(r"<!-- hubport:pull-request base=([0-9a-f]+) model=([0-9a-f]+)( new)? -->")


@dataclass(frozen=True)
class PullRequest:
    repo: str
    number: int
    url: str
    title: str
    description_id: str
    base: str
    """The commit of main that it branched from."""
    described_model: str
    """The fingerprint of the release that its description is about."""
    is_new: bool
    """Its description was written before it had a number."""

    @classmethod
    def of(cls, details: DiscussionWithDetails) -> "PullRequest | None":
        """None unless its author's own description holds the marker."""
        comments = (event for event in details.events if isinstance(event, DiscussionComment))
        first = next(comments, None)
        if first is None or first.author != details.author or not details.is_pull_request:
            return None
        if not (markers := _MARKER.findall(first.content)):
            return None
        base, model, new = markers[-1]
        return cls(
            details.repo_id,
            details.num,
            details.url,
            details.title,
            first.id,
            base,
            model,
            bool(new),
        )

    @property
    def ref(self) -> str:
        return f"refs/pr/{self.number}"

    def describe(self, api: HfApi, title: str, description: str, model: str) -> None:
        if title != self.title:
            api.rename_discussion(self.repo, self.number, title)
        # The marker goes last, so a run that dies before this point is finished by the next.
        text = with_marker(description, base=self.base, model=model)
        api.edit_discussion_comment(self.repo, self.number, self.description_id, text)

    def close_as_copy_of(self, api: HfApi, original: "PullRequest") -> None:
        comment = f"#{original.number} holds the same model."
        api.change_discussion_status(self.repo, self.number, "closed", comment=comment)


def with_marker(description: str, *, base: str | None, model: str, is_new: bool = False) -> str:
    facts = f"base={base} model={model}{' new' if is_new else ''}"
    return f"{description.rstrip()}\n\n<!-- hubport:pull-request {facts} -->"


def find_own_pull_requests(api: HfApi, repo: str, author: str) -> list[PullRequest]:
    """The open ones, oldest first, so that every run settles on the same."""
    listed = api.get_repo_discussions(
        repo, discussion_type="pull_request", discussion_status="open"
    )
    # A mirror may ignore the filters, and a wrong match would write to someone else's work.
    numbers = {
        candidate.num
        for candidate in listed
        if candidate.author == author and candidate.status in ("open", "draft")
    }
    found = (PullRequest.of(api.get_discussion_details(repo, number)) for number in sorted(numbers))
    return [pull_request for pull_request in found if pull_request]
