"""Whether merging a pull request gives the model that was verified.

A merge keeps whatever main has done since the pull request branched off.
"""

from collections.abc import Collection

from huggingface_hub import HfApi, constants
from huggingface_hub.errors import RevisionNotFoundError

from hubport.hub.changes import find_shadowing
from hubport.hub.client import ask_hub
from hubport.hub.pull_request import PullRequest, conflict_of
from hubport.hub.revision import Revision
from hubport.manifest import CARD_NAME
from hubport.parity.report import Check
from hubport.progress import Progress


def find_obstacle(
    pull_request: PullRequest, files: Collection[str], unlike_main: Collection[str], main: Revision
) -> str | None:
    """Why merging it cannot give the model made of `files`, whatever is committed to it.

    `unlike_main` names the files whose content differs between the pull request and main.
    """
    if main.commit == pull_request.base:
        return pull_request.conflict
    try:
        base = main.at(pull_request.base)
    except RevisionNotFoundError:
        return "the commit that it branched from is gone"
    moved = {
        name for name in {*base.files, *main.files} if base.blob_id(name) != main.blob_id(name)
    }
    clashing = moved.intersection(files, unlike_main)
    findings = {
        "changed {}": clashing & main.files.keys(),
        "deleted {}": clashing - main.files.keys(),
        "gained files that would shadow or alter the model: {}": find_shadowing(
            files, moved & main.files.keys()
        ),
    }
    done = [
        finding.format(", ".join(sorted(names))) for finding, names in findings.items() if names
    ]
    return f"since it was opened, main has {' and '.join(done)}" if done else pull_request.conflict


def check_merge(repo: str, number: int, commit: str, progress: Progress) -> list[Check]:
    """For the pull request whose head is `commit`. Empty if it is merged or cannot be checked."""

    def unchecked(because: str) -> list[Check]:
        progress.notice(f"What a merge into main would give is not checked: {because}")
        return []

    def failed(detail: str) -> list[Check]:
        return [Check(name="merge", passed=False, detail=detail)]

    def attempt(api: HfApi) -> list[Check]:
        details = api.get_discussion_details(repo, number)
        if details.status == "merged":
            return []
        if (pull_request := PullRequest.of(api, details)) is None:
            if conflict := conflict_of(details):
                return failed(f"the pull request cannot be merged: {conflict}")
            return unchecked("the description lacks hubport's record of where it branched off")
        head, main = (Revision.fetch(api, repo, at) for at in (commit, "main"))
        files = head.identity.files.keys() if head.identity else head.files.keys() - {CARD_NAME}
        unlike_main = [name for name in files if head.blob_id(name) != main.blob_id(name)]
        if obstacle := find_obstacle(pull_request, files, unlike_main, main):
            return failed(
                f"a merge would not give this model, so its author must publish again: {obstacle}"
            )
        detail = f"merging into main ({main.commit:.7}) gives this model"
        return [Check(name="merge", passed=True, detail=detail)]

    if constants.is_offline_mode():
        return unchecked("offline mode is on")
    return ask_hub(f"compare pull request {number} with the main of {repo}", attempt, progress)
