"""The HTTP side: requests, replies and routes. Knows nothing of repos."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

CHUNK_BYTES = 1 << 20


@dataclass
class Reply:
    body: object = None
    """Bytes, a file, or anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    span: range | None = None
    """The part of a file to send."""


def refusal(status, message, code=None, headers=None):
    """An error as the Hub words it. The client picks its exception by the code."""
    headers = {"X-Error-Message": ascii(message)[1:-1], **(headers or {})}
    if code:
        headers["X-Error-Code"] = code
    return Reply({"error": message}, status, headers)


class RefusedError(Exception):
    """Ends a request early with a `refusal`."""

    def __init__(self, *args, **kwargs):
        self.reply = refusal(*args, **kwargs)


class HangUpError(Exception):
    """Closes the connection without a reply."""


class Routes(list):
    """Handlers by method and path. A route goes by its handler's name."""

    def on(self, methods, path):
        pattern = path.replace("{repo}", r"(?P<repo>[^/]+/[^/]+?)")
        pattern = pattern.replace("{path}", r"(?P<path>.+)")
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern)

        def register(handler):
            self.append((methods.split(), re.compile(pattern), handler))
            return handler

        return register

    def find(self, request):
        for methods, pattern, handler in self:
            if request.method in methods and (found := pattern.fullmatch(request.path)):
                return handler, {
                    name: unquote(part) for name, part in found.groupdict().items() if part
                }
        raise RefusedError(404, f"The stand-in has no route for {request.method} {request.path}")


class Request:
    def __init__(self, method, target, headers, stream):
        url = urlsplit(target)
        self.method = method
        self.path = url.path
        self._parameters = parse_qsl(url.query)
        self.query = dict(self._parameters)
        self.headers = headers
        self._stream = stream
        self._unread = int(headers.get("Content-Length", 0))
        self._chunks = (
            self._read_chunked() if "Transfer-Encoding" in headers else self._read_sized()
        )

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ") or None

    def each(self, name):
        return [value for key, value in self._parameters if key == name]

    def flag(self, name):
        return self.query.get(name, "").lower() in ("1", "true")

    def chunks(self):
        """What is left of the body."""
        return self._chunks

    def body(self):
        return b"".join(self._chunks)

    def json(self):
        return json.loads(self.body())

    def _read_sized(self):
        while self._unread:
            chunk = self._read(min(self._unread, CHUNK_BYTES))
            self._unread -= len(chunk)
            yield chunk

    def _read_chunked(self):
        while size := int(self._stream.readline() or b"0", 16):
            yield self._read(size)
            self._stream.readline()
        self._stream.readline()

    def _read(self, size):
        chunk = self._stream.read(size)
        if len(chunk) < size:
            raise HangUpError
        return chunk


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.answer = answer


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(HangUpError, ConnectionError):
            super().handle()

    def do_GET(self):
        request = Request(self.command, self.path, self.headers, self.rfile)
        reply = self.server.answer(request)
        for _ in request.chunks():
            pass  # The next request on this connection starts where this body ends.
        self._send(reply)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass

    def _send(self, reply):
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, Path):
            span = reply.span or range(body.stat().st_size)
        else:
            if not isinstance(body, bytes):
                body = json.dumps(body).encode()
                headers.setdefault("Content-Type", "application/json")
            span = range(len(body))
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(span), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD" or not span:
            return
        if isinstance(body, Path):
            with body.open("rb") as file:
                self.connection.sendfile(file, span.start, len(span))
        else:
            self.wfile.write(body)
