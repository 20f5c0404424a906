"""What a Hub repo holds at one commit."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from huggingface_hub import DatasetInfo, HfApi, ModelInfo, hf_hub_url
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from huggingface_hub.hf_api import RepoSibling

from hubport.errors import UsageError
from hubport.hub.client import send
from hubport.hub.release import Identity
from hubport.manifest import CARD_NAME, MANIFEST_NAME

RepoType = Literal["model", "dataset"]


@dataclass(frozen=True)
class Revision:
    api: HfApi
    repo: str
    commit: str | None
    """None stands for a repo that is yet to be created."""
    private: bool
    files: dict[str, RepoSibling]
    repo_type: RepoType = "model"

    @classmethod
    def fetch(
        cls, api: HfApi, repo: str, revision: str, repo_type: RepoType = "model"
    ) -> "Revision":
        info = fetch_info(api, repo, repo_type, revision)
        files = {file.rfilename: file for file in info.siblings or []}
        return cls(api, repo, info.sha, bool(info.private), files, repo_type)

    @property
    def exists(self) -> bool:
        return self.commit is not None

    def at(self, revision: str) -> "Revision":
        """Another branch, tag or commit of the same repo."""
        return self.fetch(self.api, self.repo, revision, self.repo_type)

    @cached_property
    def identity(self) -> Identity | None:
        """What an earlier publish says that it wrote. The files may have been edited since."""
        return Identity.parse(self.read(MANIFEST_NAME)) if MANIFEST_NAME in self.files else None

    @cached_property
    def card(self) -> str | None:
        try:
            return self.read(CARD_NAME).decode() if CARD_NAME in self.files else None
        except UnicodeDecodeError:
            raise UsageError(
                f"the {CARD_NAME} of {self.repo} is not UTF-8", hint="save it as UTF-8 on the Hub"
            ) from None

    def holds(self, name: str, local: Path, sha256: str) -> bool:
        """Whether the repo's file equals a local one, without downloading it."""
        file = self.files.get(name)
        if file is None:
            return False
        if file.lfs:
            return file.lfs.sha256 == sha256
        if file.size != local.stat().st_size or not file.blob_id:
            return False
        algorithm = "sha256" if len(file.blob_id) == 64 else "sha1"
        blob = b"blob %d\0%b" % (file.size, local.read_bytes())
        return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest() == file.blob_id

    def lacking(self, folder: Path, hashes: Mapping[str, str]) -> list[str]:
        """Those of a folder's files that are missing here, or differ."""
        return [name for name in hashes if not self.holds(name, folder / name, hashes[name])]

    def blob_id(self, name: str) -> str | None:
        return self.files[name].blob_id if name in self.files else None

    def is_from_hubport(self, name: str) -> bool:
        """Whether an earlier publish wrote this file, and no one has edited it since."""
        if self.identity is None or name in self.identity.kept:
            return False
        if name in self.identity.attachments and name.startswith("hubport-"):
            return True
        recorded = (self.identity.files | self.identity.attachments | self.identity.extras).get(
            name
        )
        return recorded is not None and self._sha256(name) == recorded

    def has_its_attachments(self) -> bool:
        """Whether the evidence and the plot have the hashes that hubport.json lists."""
        listed = self.identity.attachments if self.identity else {}
        return all(name in self.files and self._sha256(name) == listed[name] for name in listed)

    def _sha256(self, name: str) -> str:
        lfs = self.files[name].lfs
        return lfs.sha256 if lfs else hashlib.sha256(self.read(name)).hexdigest()

    def read(self, name: str) -> bytes:
        url = hf_hub_url(self.repo, name, repo_type=self.repo_type, revision=self.commit)
        return send(self.api, "GET", url)


def fetch_info(
    api: HfApi, repo: str, repo_type: RepoType, revision: str | None
) -> ModelInfo | DatasetInfo:
    ask = api.dataset_info if repo_type == "dataset" else api.model_info
    return ask(repo, revision=revision, files_metadata=True)


def find_main(api: HfApi, repo: str) -> Revision:
    """The main branch. It is empty if the repo is missing or hidden: the Hub does not say which."""
    try:
        return Revision.fetch(api, repo, "main")
    except GatedRepoError:
        raise
    except RepositoryNotFoundError:
        return Revision(api, repo, commit=None, private=False, files={})
