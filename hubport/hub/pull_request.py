"""A pull request with hubport's marker in its description."""

import re
from dataclasses import dataclass

from huggingface_hub import DiscussionComment, DiscussionWithDetails, HfApi

_MARKER = re.compile(r"<!-- hubport:pull-request base=([0-9a-f]+) model=([0-9a-f]+)( new)? -->")
_UPDATE_MARKER = re.compile(r"<!-- hubport:update commit=([0-9a-f]+) -->")
_MOST_NAMED = 10


@dataclass(frozen=True)
class PullRequest:
    api: HfApi
    repo: str
    number: int
    url: str
    author: str
    title: str
    description_id: str
    base: str
    """The commit of main that it branched from."""
    described_model: str
    """The fingerprint of the release that its description is about."""
    is_new: bool
    """Its description was written before it had a number."""
    commented_commits: tuple[str, ...]
    """Commits that are described in a comment, because the description could not be edited."""
    conflict: str | None

    @classmethod
    def fetch(cls, api: HfApi, repo: str, number: int) -> "PullRequest | None":
        return cls.of(api, api.get_discussion_details(repo, number))

    @classmethod
    def of(cls, api: HfApi, details: DiscussionWithDetails) -> "PullRequest | None":
        """None unless its author's own description holds the marker."""
        comments = [event for event in details.events if isinstance(event, DiscussionComment)]
        if not comments or comments[0].author != details.author or not details.is_pull_request:
            return None
        if not (markers := _MARKER.findall(comments[0].content)):
            return None
        base, model, new = markers[-1]
        authors_text = "\n".join(c.content for c in comments if c.author == details.author)
        return cls(
            api=api,
            repo=details.repo_id,
            number=details.num,
            url=details.url,
            author=details.author,
            title=details.title,
            description_id=comments[0].id,
            base=base,
            described_model=model,
            is_new=bool(new),
            commented_commits=tuple(_UPDATE_MARKER.findall(authors_text)),
            conflict=conflict_of(details),
        )

    @property
    def ref(self) -> str:
        return f"refs/pr/{self.number}"

    def rename(self, title: str) -> None:
        self.api.rename_discussion(self.repo, self.number, title)

    def describe(self, description: str, model: str) -> None:
        text = with_marker(description, base=self.base, model=model)
        self.api.edit_discussion_comment(self.repo, self.number, self.description_id, text)

    def comment(self, description: str, commit: str) -> None:
        text = (
            f"**As of commit {commit:.7}, this comment replaces the descriptions above**, which "
            f"hubport may not edit.\n\n{description.rstrip()}\n\n"
            f"<!-- hubport:update commit={commit} -->"
        )
        self.api.comment_discussion(self.repo, self.number, text)

    def close(self, comment: str) -> None:
        self.api.change_discussion_status(self.repo, self.number, "closed", comment=comment)


def with_marker(description: str, *, base: str | None, model: str, is_new: bool = False) -> str:
    facts = f"base={base} model={model}{' new' if is_new else ''}"
    return f"{description.rstrip()}\n\n<!-- hubport:pull-request {facts} -->"


def conflict_of(details: DiscussionWithDetails) -> str | None:
    """The Hub lists the files that conflict, or only says that some do."""
    if not (files := details.conflicting_files):
        return None
    if files is True:
        return "it conflicts with main"
    more = f" and {len(files) - _MOST_NAMED} more" if len(files) > _MOST_NAMED else ""
    return f"it conflicts with main in {', '.join(files[:_MOST_NAMED])}{more}"
