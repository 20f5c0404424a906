import hashlib
import random
from pathlib import Path

import pytest

from hubport.formats.hashed_file import BYTES_AHEAD, WRITE_BYTES, write_hashed


def test_the_file_and_its_hash_are_of_the_chunks_in_order(tmp_path):
    sizes = [0, 1, WRITE_BYTES, BYTES_AHEAD + 1, *range(50), WRITE_BYTES + 1]
    chunks = list(map(random.Random(0).randbytes, sizes))

    digest = write_hashed(tmp_path / "file", map(memoryview, chunks))

    assert (tmp_path / "file").read_bytes() == b"".join(chunks)
    assert digest == hashlib.sha256(b"".join(chunks)).hexdigest()


@pytest.mark.parametrize("size", [1, WRITE_BYTES, 2 * BYTES_AHEAD])
def test_a_failed_write_gives_no_hash(size):
    with pytest.raises(OSError, match="No space left"):
        write_hashed(Path("/dev/full"), [bytes(size)])


def test_a_failed_write_stops_the_reading():
    chunks = iter([bytes(BYTES_AHEAD)] * 10)
    with pytest.raises(OSError, match="No space left"):
        write_hashed(Path("/dev/full"), chunks)
    assert len(list(chunks)) == 8
