"""The least that a conversion can cost: a copy of the output, then SHA-256 of source and output.

python -m benchmarks.floor SOURCE CONVERTED COPY
"""

import hashlib
import shutil
import sys
from pathlib import Path


def files_in(path):
    return [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]


if __name__ == "__main__":
    source, converted, copy = map(Path, sys.argv[1:])
    shutil.copytree(converted, copy)
    for path in (*files_in(source), *files_in(copy)):
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha256")
