"""Stand-ins for the folders that a reference cannot be given as they are.

A mirror holds the files that are replaced, and links to all the others.
"""

import os
import re
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from hubport.location import is_utf8
from hubport.reference.process import Reference
from hubport.reference.runtimes import TENSORFLOW
from hubport.scratch import scratch_folder

_WILDCARD = re.compile(r"[*?\[]")


def mirrored(reference: Reference, copies: Mapping[Path, bytes]) -> Reference:
    """The reference, reading `copies` in place of those files. They last as long as it does."""
    with ExitStack() as stack:
        root = cache(lambda: stack.enter_context(scratch_folder("hubport-mirrors-")))
        mirror_of = cache(lambda folder: _mirror(folder, copies, Path(mkdtemp(dir=root()))))

        def move(path: Path) -> Path:
            # TensorFlow takes a checkpoint's path for a glob.
            runtime = reference.runtime
            is_tensorflow = runtime and TENSORFLOW in (runtime, runtime.base)
            is_glob = is_tensorflow and _WILDCARD.search(str(path.absolute()))
            is_odd = is_glob or not is_utf8(path)
            if path.is_dir():
                has_copies = any(copy.parent == path for copy in copies)
                return mirror_of(path) if is_odd or has_copies else path
            name = os.fsencode(path.name).decode(errors="surrogateescape")  # as a worker spells it
            return mirror_of(path.parent) / name if is_odd or path in copies else path

        reference = replace(reference, request=_with_paths(reference.request, move))
        weakref.finalize(reference, stack.pop_all().close)
    return reference


def _mirror(folder: Path, copies: Mapping[Path, bytes], mirror: Path) -> Path:
    for path in folder.iterdir():
        if path in copies:
            (mirror / path.name).write_bytes(copies[path])
        else:
            (mirror / path.name).symlink_to(path.absolute())
    return mirror


def _with_paths(value: Any, change: Callable[[Path], Path]) -> Any:
    match value:
        case Path():
            return change(value)
        case dict():
            return {key: _with_paths(each, change) for key, each in value.items()}
        case list():
            return [_with_paths(each, change) for each in value]
    return value
