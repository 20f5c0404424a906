"""A file that is made, hashed and written at once, each on a thread of its own."""

import hashlib
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from hubport.formats.tensor import BLOCK_BYTES

BYTES_AHEAD = 2 * BLOCK_BYTES
"""How much may wait to be hashed and written while the next chunk is made."""
WRITE_BYTES = 256 << 10
"""Linux caches a larger write in huge pages, which a virtual machine may first have to fetch."""


def write_hashed(path: Path, chunks: Iterable[bytes | memoryview]) -> str:
    """Give the file's SHA-256. A chunk must not change once it is handed over."""
    digest = hashlib.sha256()
    with (
        path.open("wb") as stream,
        ThreadPoolExecutor(1, "hubport-hash") as hasher,
        ThreadPoolExecutor(1, "hubport-write") as writer,
    ):
        waiting: deque[tuple[int, Future[None], Future[None]]] = deque()
        held = 0

        def finish_oldest() -> int:
            size, hashing, writing = waiting.popleft()
            hashing.result()
            writing.result()
            return size

        for chunk in chunks:
            tasks = hasher.submit(digest.update, chunk), writer.submit(_write, stream, chunk)
            waiting.append((len(chunk), *tasks))
            held += len(chunk)
            while held > BYTES_AHEAD:
                held -= finish_oldest()
        while waiting:
            finish_oldest()
    return digest.hexdigest()


def _write(stream: BinaryIO, chunk: bytes | memoryview) -> None:
    for start in range(0, len(chunk), WRITE_BYTES):
        stream.write(chunk[start : start + WRITE_BYTES])
