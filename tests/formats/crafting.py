"""Files that no library would write, put together byte by byte."""

import zipfile

import google_crc32c

from hubport.formats.leveldb_table import masked

ONE_RESTART = b"\0\0\0\0\1\0\0\0"
FLOAT32, STRING = 1, 7


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """A protobuf message of (number, value), where a value is an integer or bytes."""
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def shape(*sizes):
    return message(*((2, message((1, size))) for size in sizes))


def block(entries):
    records = (b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries)
    return b"".join(records) + ONE_RESTART


def table(content, *, snappy=False, listed=1):
    """A LevelDB table of one block, which its index names `listed` times."""

    def sealed(stored):
        return stored + masked(google_crc32c.value(stored)).to_bytes(4, "little")

    handle = varint(0) + varint(len(content))
    index = block((number.to_bytes(4), handle) for number in range(listed))
    data = sealed(content + bytes([snappy]))
    head = data + sealed(ONE_RESTART + b"\0")
    footer = b"".join(map(varint, (len(data), len(ONE_RESTART), len(head), len(index))))
    magic = bytes.fromhex("57fb808b247547db")
    return head + sealed(index + b"\0") + footer.ljust(40, b"\0") + magic


def bundle_index(entries, shards=1):
    return table(block([(b"", message((1, shards))), *sorted(entries.items())]))


def torch_zip(path, pickle):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("archive/data.pkl", pickle)
        archive.writestr("archive/data/0", bytes(4))
    return path
