"""A web server with ranges and faults, and the archives that it serves."""

import hashlib
import io
import tarfile
import threading
import zipfile
from collections import deque
from contextlib import contextmanager

from tests.standin_hub.server import Reply, Server


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def pointer_to(content):
    """What a checkout holds in place of a file that Git LFS has not fetched."""
    lines = ["version https://git-lfs.github.com/spec/v1", f"oid sha256:{sha256(content)}"]
    return "\n".join([*lines, f"size {len(content)}", ""]).encode()


def files_of(folder, under=""):
    return {f"{under}{path.name}": path.read_bytes() for path in folder.iterdir()}


def tar_of(files, compression="gz"):
    """Bytes make a file, text a symbolic link, and a TarInfo itself."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=f"w:{compression}") as tar:
        for name, content in files.items():
            member = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            data = content if isinstance(content, bytes) else b""
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zip_of(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)
    return packed.getvalue()


def cut(size, *, hang=False):
    """A fault: the reply stops after `size` bytes, and the connection closes or falls silent."""

    def fault(reply):
        headers = {"Content-Length": len(reply.body), **({} if hang else {"Connection": "close"})}
        return Reply(reply.body[:size], reply.status, reply.headers | headers)

    return fault


class Web:
    def __init__(self):
        self.url = None
        self.routes = {}
        """By path, a function from a request to its Reply."""
        self.faults = deque()
        """Each changes one of the next replies."""
        self.requests = []
        self.bytes_sent = 0

    def serve(self, path, content, headers=None, *, heeds_conditions=True):
        """Returns the URL. Without `headers`, the file has an ETag."""
        headers = {"ETag": f'"{sha256(content)[:8]}"'} if headers is None else headers
        version = headers.get("ETag") or headers.get("Last-Modified")

        def answer(request):
            asked = request.headers
            if version and asked["If-None-Match"] == version:
                return Reply(b"", 304, headers)
            if not asked["Range"] or (
                heeds_conditions and asked["If-Range"] not in (None, version)
            ):
                return Reply(content, 200, headers)
            first, last = asked["Range"].removeprefix("bytes=").split("-")
            part = content[int(first) : int(last or len(content)) + 1]
            span = f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}"
            return Reply(part, 206 if part else 416, headers | {"Content-Range": span})

        return self.route(path, answer)

    def route(self, path, answer):
        self.routes[f"/{path}"] = answer
        return f"{self.url}/{path}"

    def answer(self, request):
        self.requests.append(request)
        reply = self.routes.get(request.path, lambda _: Reply({}, 404))(request)
        reply = self.faults.popleft()(reply) if self.faults else reply
        self.bytes_sent += len(reply.body) if isinstance(reply.body, bytes) else 0
        return reply


@contextmanager
def running_web():
    web = Web()
    with Server(web.answer) as server:
        web.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield web
        finally:
            server.shutdown()
