"""Posts the result of a verification on a pull request."""

from huggingface_hub import DiscussionComment, HfApi

from hubport.hub.client import ask_hub
from hubport.hub.markdown import render
from hubport.manifest import Summary
from hubport.parity.report import Report
from hubport.progress import Progress
from hubport.targets import LIBRARIES


def post_result(
    repo: str, pr: int, commit: str, model: Summary, report: Report, progress: Progress
) -> None:
    tools = LIBRARIES[model.library].tool_versions(verified=True)
    text = render("comment.md.jinja", model=model, parity=report, commit=commit, tools=tools)
    post_once(repo, pr, text, progress)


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
