"""Safetensors files, written as a stream and read lazily.

The library's own writer wants every tensor in memory at once, and its reader maps the file.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from hubport.errors import Refusals
from hubport.formats.hashed_file import write_hashed
from hubport.formats.source_file import SourceFile, read_bytes
from hubport.formats.tensor import Tensor, dtype_named
from hubport.formats.view import (
    MAX_TENSORS,
    View,
    bytes_of,
    byteswapped,
    contiguous,
    is_count,
    is_shape,
    lazy_tensor,
)
from hubport.progress import Advance

WEIGHTS_NAME = "model.safetensors"
INDEX_NAME = "model.safetensors.index.json"
MAX_HEADER_BYTES = 100_000_000
"""The format's own limit."""
MAX_HEADER_VALUES = 5_000_000
"""A tensor takes about ten. Parsed, a value needs up to thirty times its bytes."""

_LENGTH_BYTES = 8
_ALIGNMENT = 8
_METADATA_KEY = "__metadata__"
_DTYPES = {
    "BOOL": "bool",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}
_DTYPE_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def write_safetensors(
    tensors: Mapping[str, Tensor],
    folder: Path,
    *,
    max_shard_bytes: int,
    advance: Advance = lambda _: None,
) -> dict[str, str]:
    """Write the weights as transformers expects them. Gives the SHA-256 of each file by name.

    Shards are filled in the order of `tensors`; a tensor above the limit gets one to itself.
    `advance` counts the bytes of tensors, and not those of headers.
    """
    _check_storable(tensors)
    shards = _sharded(tensors, max_shard_bytes)
    hashes = {
        file_name: write_hashed(folder / file_name, _serialized(shard, advance))
        for file_name, shard in shards.items()
    }
    if len(shards) > 1:
        hashes[INDEX_NAME] = write_hashed(folder / INDEX_NAME, [_index(shards)])
    return hashes


def write_one_file(tensors: Mapping[str, Tensor], path: Path, advance: Advance) -> str:
    """Write tensors that are never sharded, such as an adapter's. Gives the file's SHA-256."""
    _check_storable(tensors)
    return write_hashed(path, _serialized(tensors, advance))


def _check_storable(tensors: Mapping[str, Tensor]) -> None:
    refusals = Refusals()
    for name, tensor in tensors.items():
        if name == _METADATA_KEY:
            refusals.add(f"a tensor is named {name}, which safetensors reserves")
        if tensor.dtype.name not in _DTYPE_CODES or not tensor.dtype.isnative:
            refusals.add(f"{name} has dtype {tensor.dtype}, which safetensors cannot hold")
    refusals.raise_if_any()


def _sharded(tensors: Mapping[str, Tensor], max_bytes: int) -> dict[str, dict[str, Tensor]]:
    shards: list[dict[str, Tensor]] = [{}]
    filled = 0
    for name, tensor in tensors.items():
        if shards[-1] and filled + tensor.nbytes > max_bytes:
            shards.append({})
            filled = 0
        shards[-1][name] = tensor
        filled += tensor.nbytes
    if len(shards) == 1:
        return {WEIGHTS_NAME: shards[0]}
    return {
        f"model-{number:05}-of-{len(shards):05}.safetensors": shard
        for number, shard in enumerate(shards, start=1)
    }


def _index(shards: Mapping[str, Mapping[str, Tensor]]) -> bytes:
    tensors = [tensor for shard in shards.values() for tensor in shard.values()]
    index = {
        "metadata": {
            "total_parameters": sum(tensor.size for tensor in tensors),
            "total_size": sum(tensor.nbytes for tensor in tensors),
        },
        "weight_map": {name: file_name for file_name, shard in shards.items() for name in shard},
    }
    return json.dumps(index, indent=2, sort_keys=True).encode() + b"\n"


def _serialized(shard: Mapping[str, Tensor], advance: Advance) -> Iterator[bytes | memoryview]:
    # The format allows no padding between tensors. Widest dtypes first keeps each one aligned.
    ordered = dict(sorted(shard.items(), key=lambda item: -item[1].dtype.itemsize))
    yield _header(ordered)
    for name, tensor in ordered.items():
        for block in _checked_blocks(name, tensor):
            yield block
            advance(len(block))


def _header(tensors: Mapping[str, Tensor]) -> bytes:
    entries: dict[str, object] = {_METADATA_KEY: {"format": "pt"}}
    start = 0
    for name, tensor in tensors.items():
        entries[name] = {
            "dtype": _DTYPE_CODES[tensor.dtype.name],
            "shape": tensor.shape,
            "data_offsets": [start, start + tensor.nbytes],
        }
        start += tensor.nbytes
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text


def _checked_blocks(name: str, tensor: Tensor) -> Iterator[memoryview]:
    """The header is already written, so the values must have the declared dtype and shape."""
    declared = f"{name} was declared as {tensor.dtype} {tensor.shape}"
    size = 0
    for block in tensor.blocks():
        if block.dtype != tensor.dtype or block.shape[1:] != tensor.shape[1:]:
            raise ValueError(f"{declared}, but gave a block of {block.dtype} {block.shape}")
        size += block.size
        values = contiguous(block)
        yield bytes_of(values if sys.byteorder == "little" else byteswapped(values))
    if size != tensor.size:
        raise ValueError(f"{declared}, but gave {size} elements")


def read_safetensors(path: Path) -> dict[str, Tensor]:
    """The tensors of one file, in the order in which they are stored."""
    file = SourceFile(path)
    entries, data_start = _read_header(file)
    placed = {name: _parse_entry(file, name, entry) for name, entry in entries.items()}
    tensors = {}
    position = data_start
    for name in sorted(placed, key=lambda name: (placed[name][0], placed[name][1].nbytes)):
        start, view = placed[name]
        if data_start + start != position:
            raise file.damaged(f"{name!r} overlaps another tensor, or follows a gap")
        span = file.span(position, view.nbytes)
        tensors[name] = lazy_tensor(view, span, origin=(file.real_path, position))
        position += view.nbytes
    if position != file.size:
        raise file.damaged(f"{file.size - position:,} bytes follow its last tensor")
    return tensors


def _read_header(file: SourceFile) -> tuple[dict[str, object], int]:
    """The tensors' entries, and where their data starts."""
    head = file.head()
    if head[_LENGTH_BYTES : _LENGTH_BYTES + 1] != b"{":
        raise file.wrong_kind("a safetensors file")
    length = int.from_bytes(head[:_LENGTH_BYTES], "little")
    if length > MAX_HEADER_BYTES:
        raise file.damaged(f"it declares a header of more than {MAX_HEADER_BYTES:,} bytes")
    text = read_bytes(file.span(_LENGTH_BYTES, length), 0, length)
    if sum(map(text.count, b",[{")) > MAX_HEADER_VALUES:
        raise file.refusal(f"has more than {MAX_HEADER_VALUES:,} values in its header")
    try:
        entries = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise file.damaged(f"its header cannot be read: {error}") from error
    entries.pop(_METADATA_KEY, None)
    if len(entries) > MAX_TENSORS:
        raise file.refusal(f"holds more than {MAX_TENSORS:,} tensors")
    return entries, _LENGTH_BYTES + length


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries = dict(pairs)
    if len(entries) != len(pairs):
        raise ValueError("a name is repeated")
    return entries


def _parse_entry(file: SourceFile, name: str, entry: object) -> tuple[int, View]:
    match entry:
        case {"dtype": str(code), "shape": shape, "data_offsets": [start, stop]} if (
            is_shape(shape) and is_count(start) and is_count(stop)
        ):
            if code not in _DTYPES:
                raise file.refusal(f"holds {name!r} in the unsupported dtype {code!r}")
            view = View.contiguous(dtype_named(_DTYPES[code]), tuple(shape))
            if stop - start != view.nbytes:
                raise file.damaged(f"the size of {name!r} does not match its shape")
            return start, view
    raise file.damaged(f"its header's entry for {name!r} is malformed")
