"""A file that is made, hashed and written at once, each on a thread of its own."""

import hashlib
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

CHUNKS_AHEAD = 4
"""Enough to even out small and large chunks. Each is held until it is hashed and written."""


def write_hashed(path: Path, chunks: Iterable[bytes | memoryview]) -> str:
    """Give the file's SHA-256. A chunk must not change once it is handed over."""
    digest = hashlib.sha256()
    with (
        path.open("wb") as stream,
        ThreadPoolExecutor(1, "hubport-hash") as hasher,
        ThreadPoolExecutor(1, "hubport-write") as writer,
    ):
        pending: deque[tuple[Future[None], Future[int]]] = deque()

        def finish_oldest() -> None:
            for task in pending.popleft():
                task.result()

        for chunk in chunks:
            pending.append((hasher.submit(digest.update, chunk), writer.submit(stream.write, chunk)))
            if len(pending) > CHUNKS_AHEAD:
                finish_oldest()
        while pending:
            finish_oldest()
    return digest.hexdigest()
