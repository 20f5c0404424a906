"""Git, as far as the Hub shows it: files, commits, branches and pull requests."""

import hashlib
import secrets
import subprocess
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
        self.creator = first_commit.author
        self.group = None
        """The resource group that it is in."""
        self.discussions_disabled = False
        self.hides_conflicts = False
        """The Hub may say that a pull request has conflicts, and not in which files."""
        self.refs = {"main": first_commit}
        self.tags = {}
        self.pull_requests = []
        self.lfs_objects = set()

    @property
    def namespace(self):
        return self.name.split("/")[0]

    @property
    def entities(self):
        """The scopes of a fine-grained token that cover it."""
        return self.name, self.namespace, self.group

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

    def merged_files(self, pull):
        """What a merge does to each file that the pull request changes."""
        main = self.refs["main"].files
        return {
            path: _merge_file(pull.base.files.get(path), main.get(path), file)
            for path, file in self.changes_of(pull).items()
        }

    def conflicts_of(self, pull):
        return sorted(path for path, file in self.merged_files(pull).items() if file is _CONFLICT)

    def merge(self, pull):
        assert pull.status == "open"
        assert not self.conflicts_of(pull)
        pull.status = "merged"
        title = f"{pull.title} (#{pull.number})"
        return self.commit("main", self.merged_files(pull), pull.author, title)


_CONFLICT = object()


def _merge_file(base, ours, theirs):
    """Git's three-way merge. None is a file that is absent."""
    if ours in (base, theirs):
        return theirs
    if not all(file and not file.lfs for file in (base, ours, theirs)):
        return _CONFLICT
    command = ["git", "merge-file", "--stdout", ours.path, base.path, theirs.path]
    merged = subprocess.run(command, capture_output=True, check=False, cwd=base.path.parent)
    if merged.returncode:
        return _CONFLICT
    path = base.path.with_name(hashlib.sha256(merged.stdout).hexdigest())
    if not path.exists():
        path.write_bytes(merged.stdout)
    return File(path, lfs=False)
