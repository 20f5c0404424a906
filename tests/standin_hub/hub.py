"""The stand-in as a test sees it: start it, arrange it, look inside."""

import secrets
import tempfile
import threading
from collections import defaultdict, deque
from contextlib import ExitStack
from pathlib import Path

from tests.standin_hub import (
    account_routes,
    collection_routes,
    commit_routes,
    discussion_routes,
    repo_routes,
    transfer_routes,
)
from tests.standin_hub.accounts import User
from tests.standin_hub.repo import File
from tests.standin_hub.server import RefusedError, Routes, Server
from tests.standin_hub.state import State, belongs_in_lfs

ROUTES = Routes(
    account_routes.routes
    + repo_routes.routes
    + collection_routes.routes
    + commit_routes.routes
    + discussion_routes.routes
    + transfer_routes.routes
)
CI_JOB = {"repository": "acme/training", "ref": "refs/heads/main", "workflow": "hubport.yml"}


class StandInHub:
    """`with StandInHub() as hub:` serves at `hub.url`; `hub.token` may write to the org acme."""

    user = "alice"

    def __enter__(self):
        self._cleanup = ExitStack()
        root = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="hub-")))
        self.home = root / "client"
        (root / "storage").mkdir()

        server = self._cleanup.enter_context(Server(self._answer))
        self.url = f"http://127.0.0.1:{server.server_port}"
        self.state = State(self.url, root / "storage")
        self.token = self.add_user(self.user, orgs={"acme": "write"})
        self.calls = []
        """The name of the route of each request so far."""
        self._interceptors = defaultdict(deque)

        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self._cleanup.callback(server.shutdown)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def environment(self, token=None):
        """The variables that point another process at this Hub, and away from the user's own."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": self.token if token is None else token,
            "HF_HOME": str(self.home),
            "HF_HUB_CACHE": str(self.home / "hub"),
            "HF_TOKEN_PATH": str(self.home / "token"),
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_OFFLINE": "0",
            "HF_OIDC_RESOURCE": "",
            "HUGGING_FACE_HUB_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }

    # Arranging

    def add_user(self, name, *, orgs=None, **rights):
        """Returns a new token. The keywords are the fields of `User`."""
        token = f"hf_{secrets.token_hex(17)}"
        self.state.users[token] = User(name, orgs or {}, **rights)
        return token

    def trust(self, repo, **claims):
        """Give the repo a trusted publisher, and return the id token of a CI job on main."""
        publishers = self.state.trusted_publishers.setdefault(repo, [])
        publishers.append({"repository": CI_JOB["repository"]} | claims)
        return self.id_token()

    def id_token(self, **claims):
        """What the CI provider gives a job. The keywords say how it differs from `CI_JOB`."""
        id_token = secrets.token_hex(20)
        self.state.id_tokens[id_token] = CI_JOB | claims
        return id_token

    def seed(self, repo, files=None, *, private=False, revision="main"):
        """Commit as a maintainer, creating the repo if need be.

        `files` maps each path to text, bytes, a local file, or None to delete it.
        """
        changes = {path: self._store(path, content) for path, content in (files or {}).items()}
        with self.state.lock:
            if repo not in self.state.repos:
                self.state.create_repo(repo, "maintainer", private)
            if changes:
                self.repo(repo).commit(revision, changes, "maintainer", "Update files")

    def merge(self, repo, number):
        with self.state.lock:
            self.repo(repo).merge(self.pull_requests(repo)[number - 1])

    def close(self, repo, number):
        self.pull_requests(repo)[number - 1].status = "closed"

    def intercept(self, route, interceptor, *, times=1):
        """Have `interceptor(request, proceed)` answer the next requests to a route.

        It returns a Reply, its own or that of `proceed()`, or raises HangUpError. It may block.
        """
        assert route in {handler.__name__ for _, _, handler in ROUTES}
        self._interceptors[route].extend([interceptor] * times)

    # Looking

    @property
    def repos(self):
        return sorted(self.state.repos)

    def repo(self, name):
        return self.state.repos[name]

    def files(self, repo, revision="main"):
        """Where the bytes of each file are on disk, by its path in the repo."""
        files = self.repo(repo).find_commit(revision).files
        return {path: file.path for path, file in sorted(files.items())}

    def read(self, repo, path, revision="main"):
        return self.files(repo, revision)[path].read_bytes()

    def commits(self, repo, revision="main"):
        """Oldest first, starting with the one that the Hub makes for a new repo."""
        return self.repo(repo).find_commit(revision).history()

    def pull_requests(self, repo):
        return list(self.repo(repo).pull_requests)

    def _store(self, path, content):
        if content is None:
            return None
        if isinstance(content, Path):
            stored = self.state.store(transfer_routes.chunks_of(content))
        else:
            stored = self.state.store([content.encode() if isinstance(content, str) else content])
        return File(stored, lfs=belongs_in_lfs(path, stored.stat().st_size))

    def _answer(self, request):
        try:
            handler, arguments = ROUTES.find(request)
        except RefusedError as refused:
            return refused.reply

        def proceed():
            try:
                return handler(self.state, request, **arguments)
            except RefusedError as refused:
                return refused.reply

        with self.state.lock:
            self.calls.append(handler.__name__)
            waiting = self._interceptors[handler.__name__]
            interceptor = waiting.popleft() if waiting else None
        return interceptor(request, proceed) if interceptor else proceed()
