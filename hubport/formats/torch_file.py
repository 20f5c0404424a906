"""Reads what `torch.save` wrote, without torch, and without running anything in it."""

import io
import re
from pathlib import Path
from typing import BinaryIO

from hubport.errors import SourceError
from hubport.formats.pickled_values import PickleError, PickleLimitError, StandIn
from hubport.formats.source_file import SourceFile, read_bytes
from hubport.formats.torch_tensors import TensorBuilder
from hubport.formats.unpickler import MAX_PICKLE_BYTES, unpickle
from hubport.formats.zip_archive import ZIP_SIGNATURE, ZipArchive

__all__ = ["StandIn", "is_legacy_torch_file", "is_torch_file", "read_torch_file"]

_PICKLE_NAME = "data.pkl"
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_VERSION = 1001
_LEGACY_COUNT_BYTES = 8


def read_torch_file(path: Path) -> object:
    """The saved object, with a lazy `Tensor` for each tensor and a `StandIn` for each class."""
    file = SourceFile(path)
    head = file.head()
    if head.startswith(ZIP_SIGNATURE):
        return _read_zip(file)
    if _is_legacy(head):
        return _read_legacy(file)
    raise file.wrong_kind("a PyTorch checkpoint")


def is_torch_file(path: Path) -> bool:
    """Also true of a truncated one, so that reading it can say what is wrong."""
    if not path.is_file():
        return False
    try:
        file = SourceFile(path)
        head = file.head()
        if not head.startswith(ZIP_SIGNATURE):
            return _is_legacy(head)
        return _starts_as_torch_zip(head) or bool(_pickle_folders(ZipArchive(file)))
    except SourceError:
        return False


def is_legacy_torch_file(path: Path) -> bool:
    """Whether it is from before torch wrote zip files, which alone it can map into memory."""
    return path.is_file() and _is_legacy(SourceFile(path).head())


def _starts_as_torch_zip(head: bytes) -> bool:
    """Whether the first entry is one that torch writes first. A truncated zip has no listing."""
    name_size = int.from_bytes(head[26:28], "little")
    return re.fullmatch(rb"[^/]+/data\.pkl|archive/version", head[30:][:name_size]) is not None


def _is_legacy(head: bytes) -> bool:
    """Whether the file starts with the magic number, pickled in binary or as text."""
    as_binary, as_text = _LEGACY_MAGIC.to_bytes(10, "little"), b"L%d" % _LEGACY_MAGIC
    return (head.startswith(b"\x80") and as_binary in head[:32]) or head.startswith(as_text)


def _pickle_folders(archive: ZipArchive) -> list[str]:
    return [
        name.removesuffix(_PICKLE_NAME)
        for name in archive.names
        if name.rpartition("/")[2] == _PICKLE_NAME
    ]


def _read_zip(file: SourceFile) -> object:
    archive = ZipArchive(file)
    folders = _pickle_folders(archive)
    if len(folders) != 1:
        raise file.refusal(
            "is a zip archive, but not one PyTorch checkpoint",
            hint="if it holds a checkpoint, unpack it first",
        )
    [folder] = folders
    if f"{folder}constants.pkl" in archive.names:
        raise file.refusal(
            "is a TorchScript program, not a checkpoint",
            hint="use the checkpoint that it was exported from",
        )
    pickle = archive.entry(folder + _PICKLE_NAME)
    if pickle.size > MAX_PICKLE_BYTES:
        raise file.refusal(f"has too large a pickle: more than {MAX_PICKLE_BYTES:,} bytes")

    builder = TensorBuilder(file, _byteorder(file, archive, f"{folder}byteorder"))
    saved = _unpickle(file, io.BytesIO(read_bytes(pickle, 0, pickle.size)), builder)
    for key, storage in builder.storages.items():
        storage.content = archive.entry(f"{folder}data/{key}")
        if storage.content.size != storage.size:
            raise file.damaged(
                f"storage {key!r} should have {storage.size:,} bytes, "
                f"but has {storage.content.size:,}"
            )
    return saved


def _byteorder(file: SourceFile, archive: ZipArchive, name: str) -> str:
    if name not in archive.names:  # Recorded since torch 2.1.
        return "little"
    entry = archive.entry(name)
    order = read_bytes(entry, 0, min(entry.size, 16))
    if order not in (b"little", b"big"):
        raise file.damaged(f"its byte order is {order!r}")
    return order.decode()


def _read_legacy(file: SourceFile) -> object:
    """Five pickles, then each storage: an element count and the elements, always little-endian."""
    builder = TensorBuilder(file, "little")
    with file.open() as stream:
        _magic, version, _system = (_unpickle(file, stream) for _ in range(3))
        if version != _LEGACY_VERSION:
            raise file.damaged("its format version is unknown")
        saved = _unpickle(file, stream, builder)
        keys = _unpickle(file, stream)
        position = stream.tell()
    if not (
        isinstance(keys, list)
        and all(isinstance(key, str) for key in keys)
        and sorted(keys) == sorted(builder.storages)
    ):
        raise file.damaged("its list of storages does not match its tensors")

    for key in keys:
        storage = builder.storages[key]
        count = int.from_bytes(read_bytes(file, position, _LEGACY_COUNT_BYTES), "little")
        if count != storage.count:
            raise file.damaged(
                f"storage {key!r} should have {storage.count:,} elements, but has {count:,}"
            )
        storage.content = file.span(position + _LEGACY_COUNT_BYTES, storage.size)
        position += _LEGACY_COUNT_BYTES + storage.size
    return saved


def _unpickle(file: SourceFile, stream: BinaryIO, builder: TensorBuilder | None = None) -> object:
    try:
        if builder is None:
            return unpickle(stream)
        return unpickle(
            stream,
            rules=builder.rules,
            load_persistent=builder.load_persistent,
            allowance=builder.allowance,
        )
    except PickleLimitError as error:
        raise file.refusal(f"has too large a pickle: {error}") from error
    except PickleError as error:
        if not stream.read(1):
            raise file.damaged("its pickle is truncated") from error
        raise file.damaged(f"its pickle cannot be read: {error}") from error
