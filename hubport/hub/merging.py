"""Whether merging a pull request gives the model that was verified.

A merge keeps whatever main has done since the pull request branched off.
"""

from collections.abc import Collection

from huggingface_hub import HfApi, constants

from hubport.hub.changes import find_shadowing
from hubport.hub.pull_request import PullRequest
from hubport.hub.release import CARD
from hubport.hub.retry import insisting
from hubport.hub.revision import Revision
from hubport.parity.report import Check
from hubport.progress import Progress


def find_drift(
    files: Collection[str], unlike_main: Collection[str], base: Revision, main: Revision
) -> str | None:
    """What main has done since `base` that spoils the model made of `files`.

    `unlike_main` are the names that the pull request holds otherwise than main does.
    """
    moved = {
        name for name in {*base.files, *main.files} if base.blob_id(name) != main.blob_id(name)
    }
    spoilt = moved.intersection(files, unlike_main)
    deeds = {
        "changed {}": spoilt & main.files.keys(),
        "deleted {}": spoilt - main.files.keys(),
        "gained files that would shadow or alter the model: {}": find_shadowing(
            files, moved & main.files.keys()
        ),
    }
    done = [deed.format(", ".join(sorted(names))) for deed, names in deeds.items() if names]
    return f"main has {' and '.join(done)}" if done else None


def check_merge(repo: str, number: int, commit: str, progress: Progress) -> list[Check]:
    """For the pull request whose head is `commit`. Nothing, if there is no merge to foresee."""

    def unchecked(because: str) -> list[Check]:
        progress.notice(f"What a merge into main would give is not checked: {because}")
        return []

    def attempt(api: HfApi) -> list[Check]:
        details = api.get_discussion_details(repo, number)
        if details.status == "merged":
            return []
        if (pull_request := PullRequest.of(details)) is None:
            return unchecked("the description lacks hubport's record of where it branched off")
        base, head, main = (
            Revision.fetch(api, repo, at) for at in (pull_request.base, commit, "main")
        )
        files = head.identity.files.keys() if head.identity else head.files.keys() - {CARD}
        unlike_main = [name for name in files if head.blob_id(name) != main.blob_id(name)]
        if drift := find_drift(files, unlike_main, base, main):
            detail = (
                f"a merge would not give this model: since the pull request was opened, {drift}"
            )
            return [Check(name="merge", passed=False, detail=detail)]
        detail = f"merging into main ({main.commit:.7}) gives this model"
        return [Check(name="merge", passed=True, detail=detail)]

    if constants.is_offline_mode():
        return unchecked("offline mode is on")
    return insisting(f"compare pull request {number} with the main of {repo}", attempt, progress)
