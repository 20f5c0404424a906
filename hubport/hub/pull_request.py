"""A pull request with hubport's marker in its description, and commenting on any pull request."""

import re
from dataclasses import dataclass
from functools import partial

from huggingface_hub import DiscussionComment, DiscussionWithDetails, HfApi, constants

from hubport.errors import UsageError
from hubport.hub.client import ask_hub, refusal_of
from hubport.location import HUB_ID, public_form
from hubport.progress import Progress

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

    def describe(self, title: str, text: str, model: str, head: str, progress: Progress) -> None:
        """The model is on the Hub by now, so what the Hub refuses is a notice and no failure."""
        api, repo, number = self.api, self.repo, self.number
        rename = partial(api.rename_discussion, repo, number, title)
        if title != self.title and (refusal := refusal_of(rename)):
            progress.notice(f"The Hub refused to change the title of {self.url} ({refusal})")
        # The marker goes last, so a run that dies before this point is finished by the next.
        marked = with_marker(text, base=self.base, model=model)
        edit = partial(api.edit_discussion_comment, repo, number, self.description_id, marked)
        if not (refusal := refusal_of(edit)):
            return
        said = f"The Hub refused to edit the description of {self.url} ({refusal})"
        if self.described_model == model and not self.commented_commits:
            progress.notice(said)
        elif head in self.commented_commits or not refusal_of(partial(self._comment, text, head)):
            progress.notice(f"{said}, so a comment holds the new one")
        else:
            progress.notice(
                f"{said}, and a comment too, so it describes an earlier model: "
                "close it and publish again"
            )

    def _comment(self, description: str, commit: str) -> None:
        text = (
            f"**As of commit {commit:.7}, this comment replaces the descriptions above**, which "
            f"hubport may not edit.\n\n{description.rstrip()}\n\n"
            f"<!-- hubport:update commit={commit} -->"
        )
        self.api.comment_discussion(self.repo, self.number, text)

    def close(self, comment: str, why: str, progress: Progress) -> None:
        """`comment` is for the pull request's readers, and `why` for the user."""
        change = partial(self.api.change_discussion_status, self.repo, self.number, comment=comment)
        if refusal := refusal_of(lambda: change("closed")):
            progress.notice(f"Close {self.url}, {why}: the Hub does not let this token ({refusal})")
        else:
            progress.notice(f"Closed {self.url}, {why}")


def parse_page_url(url: str) -> tuple[str, int | None]:
    """The repo whose page on the Hub this is, and the number if it is that of a pull request."""
    page = (
        rf"{re.escape(constants.ENDPOINT)}/({HUB_ID.pattern})(?:/discussions/(\d+)(?:/files)?)?/?"
    )
    if found := re.fullmatch(page, public_form(url), re.ASCII):
        return found[1], int(found[2]) if found[2] else None
    raise UsageError(
        f"{public_form(url)} is no page of a model or a pull request on {constants.ENDPOINT}",
        hint="for another Hub, set HF_ENDPOINT",
    )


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


def post_once(repo: str, pr: int, text: str, progress: Progress) -> None:
    """A comment whose reply was lost is there all the same, so each attempt counts them first."""

    def count_copies(api: HfApi) -> int:
        events = api.get_discussion_details(repo, pr).events
        return sum(isinstance(e, DiscussionComment) and e.content.strip() == text for e in events)

    def attempt(api: HfApi) -> None:
        if count_copies(api) <= before:
            api.comment_discussion(repo, pr, text)

    to = f"comment on pull request {pr} of {repo}"
    before = ask_hub(to, count_copies, progress)
    ask_hub(to, attempt, progress)
