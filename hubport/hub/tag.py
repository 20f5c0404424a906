"""`--tag`: names a commit of main, and is never moved."""

import re
from collections.abc import Mapping

from hubport.errors import UsageError
from hubport.hub.client import ask_hub
from hubport.hub.release import Release
from hubport.hub.revision import Revision, find_main
from hubport.progress import Progress

_NAME = re.compile(r"[A-Za-z0-9]([._+-]?[A-Za-z0-9])*")


def check_tag_name(tag: str) -> None:
    if not _NAME.fullmatch(tag) or tag.endswith(".lock") or tag in ("main", "HEAD"):
        raise UsageError(
            f"--tag {tag!r} is not a name for a tag",
            hint="write it like v1.0: letters and digits, joined by '.', '-', '_' or '+'",
        )


def find_tagged(main: Revision, tag: str) -> Revision | None:
    """The hubport model that has the tag, if any. Anything else of that name is an error."""
    if not main.exists:
        return None
    refs = main.api.list_repo_refs(main.repo)
    if any(branch.name == tag for branch in refs.branches):
        raise UsageError(f"{main.repo} has a branch named {tag}", hint="choose another tag")
    if not any(existing.name == tag for existing in refs.tags):
        return None
    tagged = main.at(tag)
    if tagged.identity is None:
        raise tag_is_taken(tag, tagged)
    return tagged


def check_tag_is_free(
    repo: str, tag: str | None, progress: Progress, files: Mapping[str, str]
) -> None:
    """Raise if the tag is on a model with other `files`, before time is spent on parity."""
    if not tag:
        return
    to = f"look into {repo}"
    tagged = ask_hub(to, lambda api: find_tagged(find_main(api, repo), tag), progress)
    if tagged and tagged.identity and not files.items() <= tagged.identity.files.items():
        raise tag_is_taken(tag, tagged)


def is_tagged(release: Release, main: Revision, tag: str) -> bool:
    """Whether the tag is on this model already. If it is on anything else, that is an error."""
    if (tagged := find_tagged(main, tag)) is None:
        return False
    lists_the_model = tagged.identity is not None and tagged.identity.files == release.files
    if not lists_the_model or tagged.lacking(release.folder, release.files):
        raise tag_is_taken(tag, tagged)
    return True


def tag_is_taken(tag: str, tagged: Revision) -> UsageError:
    return UsageError(
        f"the tag {tag} of {tagged.repo} is on another model, in commit {tagged.commit}",
        hint="hubport never moves a tag; choose another, or delete it on the Hub if it is wrong",
    )
