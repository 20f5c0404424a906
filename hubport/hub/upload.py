"""Sends a release's files to the Hub and makes one commit of them."""

import io
from contextlib import ExitStack
from pathlib import Path
from textwrap import shorten

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import BadRequestError
from huggingface_hub.utils import disable_progress_bars

from hubport import private
from hubport.errors import UsageError
from hubport.hub.changes import Changes
from hubport.hub.client import refusal_of, send
from hubport.hub.push_plan import Plan
from hubport.hub.release import Release
from hubport.manifest import CARD_NAME
from hubport.progress import Advance, Progress


def validate_card(api: HfApi, card: str, progress: Progress) -> None:
    """Ask the Hub now what it would otherwise only say after the upload."""

    # Not `ModelCard.validate`, which sends the metadata as it parsed it, with `no` as `false`.
    def ask() -> None:
        body = {"content": card, "repoType": "model"}
        try:
            send(api, "POST", f"{api.endpoint}/api/validate-yaml", body)
        except BadRequestError as error:
            raise UsageError(
                f"the Hub rejects the card's metadata: {shorten(error.server_message or '', 500)}",
                hint=f"correct the option that sets it, or the repo's own {CARD_NAME}",
            ) from None

    if refusal := refusal_of(ask):
        progress.notice(f"The card is not validated: {api.endpoint} answered {refusal}")


def upload_and_commit(
    release: Release, plan: Plan, title: str, description: str, progress: Progress
) -> CommitInfo:
    api, repo, changes = plan.main.api, plan.main.repo, plan.changes
    branch, create_pr = plan.branch, plan.opens_pull_request
    additions = [_addition(release, changes, name) for name in changes.written]
    total_bytes = sum(addition.upload_info.size for addition in additions)
    with (
        progress.step(f"Uploading to {repo}", total_bytes) as advance,
        disable_progress_bars(),
        ExitStack() as open_files,
    ):
        for addition in additions:
            if isinstance(addition.path_or_fileobj, str):
                reader = _CountingReader(Path(addition.path_or_fileobj), advance)
                addition.path_or_fileobj = open_files.enter_context(reader)
            else:
                advance(addition.upload_info.size)
        api.preupload_lfs_files(repo, additions, revision=branch, create_pr=create_pr)
        # The client would leave such files out of the commit, and report success.
        if ignored := [each.path_in_repo for each in additions if private.is_gitignored(each)]:
            raise UsageError(
                f"the .gitignore of {repo} excludes {', '.join(ignored)}",
                hint="remove the lines that match from it",
            )
        return api.create_commit(
            repo,
            [*additions, *(CommitOperationDelete(name) for name in changes.deleted)],
            commit_message=title,
            commit_description=description,
            revision=branch,
            create_pr=create_pr,
            parent_commit=plan.parent.commit,
        )


def _addition(release: Release, changes: Changes, name: str) -> CommitOperationAdd:
    if name == CARD_NAME:
        return CommitOperationAdd(name, changes.card.encode())
    addition = CommitOperationAdd(name, release.folder.absolute() / name)
    # Without this the client reads the file once more, only to hash it.
    sha256 = (release.files | release.record)[name]
    addition.upload_info.sha256 = bytes.fromhex(sha256)
    return addition


class _CountingReader(io.BufferedReader):
    """Reports each byte when it is first read, so that a retry does not count twice."""

    def __init__(self, path: Path, advance: Advance) -> None:
        super().__init__(io.FileIO(path))
        self._advance = advance
        self._counted = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if (position := self.tell()) > self._counted:
            self._advance(position - self._counted)
            self._counted = position
        return data
