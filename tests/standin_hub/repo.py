"""Git, as far as the Hub shows it: files, commits, branches and pull requests."""

import hashlib
import secrets
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class File:
    path: Path
    """Where its bytes are stored, named after their SHA-256."""
    lfs: bool

    @property
    def sha256(self):
        return self.path.name

    @property
    def size(self):
        return self.path.stat().st_size

    @property
    def pointer(self):
        spec = "https://git-lfs.github.com/spec/v1"
        return f"version {spec}\noid sha256:{self.sha256}\nsize {self.size}\n".encode()

    @property
    def blob_id(self):
        content = self.pointer if self.lfs else self.path.read_bytes()
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


@dataclass(frozen=True)
class Commit:
    parent: "Commit | None" = field(repr=False)
    author: str
    title: str
    description: str
    files: dict = field(repr=False)
    oid: str = field(default_factory=lambda: secrets.token_hex(20))

    def history(self):
        """Oldest first."""
        return [*(self.parent.history() if self.parent else []), self]


@dataclass
class Comment:
    author: str
    text: str
    edited: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(12))


@dataclass
class PullRequest:
    number: int
    author: str
    title: str
    base: Commit
    comments: list
    status: str = "open"

    @property
    def ref(self):
        return f"refs/pr/{self.number}"

    @property
    def description(self):
        return self.comments[0].text


class Repo:
    def __init__(self, name, first_commit, private):
        self.name = name
        self.private = private
        self.refs = {"main": first_commit}
        self.tags = {}
        self.pull_requests = []
        self.lfs_objects = set()

    @property
    def namespace(self):
        return self.name.split("/")[0]

    def find_commit(self, revision):
        if named := (self.tags | self.refs).get(revision):
            return named
        commits = (commit for head in self.refs.values() for commit in head.history())
        return next((commit for commit in commits if commit.oid == revision), None)

    def find_pull_request(self, ref):
        return next((pull for pull in self.pull_requests if pull.ref == ref), None)

    def commit(self, ref, changes, author, title, description=""):
        """`changes` maps each path to a File, or to None to delete it."""
        parent = self.refs[ref]
        files = {path: file for path, file in (parent.files | changes).items() if file}
        self.lfs_objects |= {file.sha256 for file in files.values() if file.lfs}
        self.refs[ref] = Commit(parent, author, title, description, files)
        return self.refs[ref]

    def open_pull_request(self, base, author, title, description):
        number = len(self.pull_requests) + 1
        pull = PullRequest(number, author, title, base, [Comment(author, description)])
        self.refs[pull.ref] = base
        self.pull_requests.append(pull)
        return pull

    def changes_of(self, pull):
        before, after = pull.base.files, self.refs[pull.ref].files
        paths = before.keys() | after.keys()
        return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}

    def conflicts_of(self, pull):
        """Files that both sides changed. Stricter than git, which merges line by line."""
        main = self.refs["main"].files
        return sorted(
            path
            for path, file in self.changes_of(pull).items()
            if main.get(path) not in (file, pull.base.files.get(path))
        )

    def merge(self, pull):
        assert pull.status == "open"
        assert not self.conflicts_of(pull)
        pull.status = "merged"
        title = f"{pull.title} (#{pull.number})"
        return self.commit("main", self.changes_of(pull), pull.author, title)
