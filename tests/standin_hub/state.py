"""Everything that the stand-in knows, and its rules on who may do what."""

import hashlib
import secrets
import threading

from tests.standin_hub.repo import Commit, File, Repo
from tests.standin_hub.server import RefusedError

LFS_SUFFIXES = (".safetensors", ".bin", ".model", ".pt", ".h5", ".msgpack", ".onnx", ".pkl")
LFS_ABOVE_BYTES = 10_000_000

_GITATTRIBUTES = "".join(f"*{end} filter=lfs diff=lfs merge=lfs -text\n" for end in LFS_SUFFIXES)


def belongs_in_lfs(path, size):
    return size > LFS_ABOVE_BYTES or (size > 0 and path.endswith(LFS_SUFFIXES))


class State:
    def __init__(self, url, storage):
        self.url = url
        self.storage = storage
        self.users = {}
        self.repos = {}
        self.collections = {}
        """The repos in each, by its slug."""
        self.trusted_publishers = {}
        """By repo, the claims that each of its publishers asks for."""
        self.id_tokens = {}
        """The claims of each OIDC id token that a CI provider has signed."""
        self.oidc_author = "system"
        """Who a trusted publisher appears as, which the docs leave open. None is no one."""
        self.multipart_bytes = 64 << 20
        self.lock = threading.RLock()
        """Held while a repo changes, and never while a file is transferred."""

    def store(self, chunks, name=None):
        """Stream bytes to disk. Once whole they get their name, by default their SHA-256."""
        digest = hashlib.sha256()
        partial = self.storage / f"{secrets.token_hex(8)}.partial"
        with partial.open("wb") as file:
            for chunk in chunks:
                digest.update(chunk)
                file.write(chunk)
        return partial.replace(self.storage / (name or digest.hexdigest()))

    def create_repo(self, name, author, private):
        files = {".gitattributes": File(self.store([_GITATTRIBUTES.encode()]), lfs=False)}
        self.repos[name] = Repo(name, Commit(None, author, "initial commit", "", files), private)
        return self.repos[name]

    def user(self, request):
        if request.token is None:
            raise RefusedError(401, "Invalid username or password.")
        if request.token not in self.users:
            raise RefusedError(401, "Invalid credentials in Authorization header")
        return self.users[request.token]

    def writer(self, request):
        user = self.user(request)
        if user.read_only:
            raise RefusedError(403, "You must use a write token to upload to a repository.")
        return user

    def repo(self, request, name):
        """A private repo looks like a missing one to all but its members."""
        user = self.user(request) if request.token else None
        repo = self.repos.get(name)
        if user and user.only_repo not in (None, name):
            raise RefusedError(403, "This token is for another repo")
        if repo and (not repo.private or (user and user.may_see(repo))):
            return repo
        raise RefusedError(404 if user else 401, "Repository not found", "RepoNotFound")

    def commit_at(self, repo, revision):
        if commit := repo.find_commit(revision):
            return commit
        raise RefusedError(404, f"Invalid rev id: {revision}", "RevisionNotFound")

    def committer(self, request, repo, ref):
        """Anyone may open a pull request and add to their own. The rest takes write access."""
        user = self.writer(request)
        if ref not in repo.refs:
            raise RefusedError(404, f"Invalid rev id: {ref}", "RevisionNotFound")
        pull = repo.find_pull_request(ref)
        if pull and pull.status != "open":
            raise RefusedError(403, f"Pull request {pull.number} is {pull.status}")
        if pull or request.flag("create_pr"):
            self.check_discussions(repo)
        is_own = request.flag("create_pr") or (pull and pull.author == user.name)
        if not (is_own or user.may_write(repo)):
            raise RefusedError(
                403, "Pass create_pr=1 as a query parameter to create a Pull Request"
            )
        if not (user.may_write(repo) or user.may_discuss(repo)):
            raise RefusedError(403, "Authorization error.")
        return user

    def check_discussions(self, repo):
        if repo.discussions_disabled:
            raise RefusedError(403, "Discussions are disabled for this repo")
