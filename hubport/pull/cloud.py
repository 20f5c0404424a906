"""Objects in S3 and Google Cloud Storage, through fsspec and each cloud's own credentials."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import fsspec

from hubport.errors import NetworkError, UsageError
from hubport.location import file_name, public_form, scheme_of
from hubport.pull.remote import CHUNK_BYTES, Reply, TransferError

_READ_AHEAD_BYTES = 32 << 20
_CHECK_ACCESS = "check the cloud's credentials; a public object also has an https:// URL"


class CloudFile:
    def __init__(self, location: str) -> None:
        # The clients would ignore a version in the query, and fetch the newest.
        if location != public_form(location):
            raise UsageError(
                f"{public_form(location)} can carry no credentials, query or version",
                hint="credentials come from the environment; a signed https:// URL works too",
            )
        self.key = location
        self.name = file_name(location)

    def is_at(self, version: str) -> bool:
        return self._size_and_version()[1] == version

    def content_id(self) -> str | None:
        _, version = self._size_and_version()
        return version and f"{self.key} {version}"

    @contextmanager
    def open(self, start: int, version: str | None) -> Iterator[Reply]:
        size, current = self._size_and_version()
        start = start if version == current else 0
        yield Reply(self._chunks(start), start, size, current)

    def _chunks(self, start: int) -> Iterator[bytes]:
        with (
            self._asking() as storage,
            storage.open(self.key, block_size=_READ_AHEAD_BYTES) as file,
        ):
            file.seek(start)
            yield from iter(partial(file.read, CHUNK_BYTES), b"")

    def _size_and_version(self) -> tuple[int, str | None]:
        with self._asking() as storage:
            info = storage.info(self.key)
        if info["type"] != "file":
            raise UsageError(f"{self.key} is not one file", hint="pack the folder as a .tar.gz")
        return info["size"], info.get("ETag") or info.get("generation")

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        shown, scheme = self.key, scheme_of(self.key)
        try:
            yield fsspec.filesystem(scheme, use_listings_cache=False, skip_instance_cache=True)
        except ImportError:
            raise UsageError(
                f"{scheme}:// needs a client that is not installed",
                hint=f"install hubport with its [{scheme}] extra",
            ) from None
        except FileNotFoundError:
            raise NetworkError(f"{shown} does not exist, or is hidden") from None
        except Exception as error:  # the clients' errors have no common base
            cause = re.sub(r"\?\S+", "", f"{type(error).__name__}: {error}")
            if isinstance(error, PermissionError) or re.search("(?i)credential|forbidden", cause):
                raise NetworkError(f"cannot read {shown}: {cause}", hint=_CHECK_ACCESS) from None
            raise TransferError(f"the transfer of {shown} failed: {cause}") from None
