"""A stand-in for one release of a private repo, after GitHub's REST documentation."""

from datetime import UTC, datetime
from itertools import count

from tests.pull.servers import sha256
from tests.standin_hub.server import Reply

TOKEN = "ghp_secret"
RELEASES = "repos/acme/lab/releases"


class Clock:
    """Takes the place of the `time` module. Sleeping moves it on, and runs what is due."""

    def __init__(self):
        self.now = 1_800_000_000
        self.waits = []
        self._plans = []

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.now += seconds
        while self._plans and self._plans[0][0] <= self.now:
            self._plans.pop(0)[1]()

    def after(self, seconds, action):
        self._plans.append((self.now + seconds, action))


class Release:
    """Its assets lie at another origin, behind a signed redirect."""

    _ids = count(1)

    def __init__(self, api, storage, clock, tag):
        self.is_draft = False
        self.assets = {}
        self._api, self._storage, self._clock, self._id = api, storage, clock, next(self._ids)
        self._route(f"tags/{tag}", self._by_tag)
        self._route(f"{self._id}/assets", self._page)

    def upload(self, assets, *, state="uploaded", age=0, has_digest=True):
        when = datetime.fromtimestamp(self._clock.now - age, UTC)
        for name, content in assets.items():
            number, is_done = next(self._ids), state == "uploaded"
            self.assets[name] = {
                "id": number,
                "name": name,
                "state": state,
                "size": len(content),
                "digest": f"sha256:{sha256(content)}" if is_done and has_digest else None,
                "updated_at": f"{when:%Y-%m-%dT%H:%M:%SZ}",
            }
            if is_done:
                signed = self._storage.serve(f"blob{number}", content) + "?sig=secret"
                redirect = Reply(b"", 302, {"Location": signed})
                self._route(f"assets/{number}", lambda _, r=redirect: r, "application/octet-stream")

    def _by_tag(self, _):
        finished = [asset for asset in self.assets.values() if asset["state"] == "uploaded"]
        return _not_found() if self.is_draft else Reply({"id": self._id, "assets": finished})

    def _page(self, request):
        size = min(int(request.query.get("per_page", 30)), 100)
        start = size * (int(request.query.get("page", 1)) - 1)
        return Reply(list(self.assets.values())[start : start + size])

    def _route(self, path, answer, accept="*/*"):
        def private(request):
            is_allowed = (request.token, request.headers["Accept"]) == (TOKEN, accept)
            return answer(request) if is_allowed else _not_found()

        self._api.route(f"{RELEASES}/{path}", private)


def _not_found():
    return Reply({"message": "Not Found"}, 404)
