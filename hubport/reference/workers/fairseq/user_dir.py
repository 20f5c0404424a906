"""The fairseq plug-in that the user named. The one that a checkpoint records is never imported."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from traceback import extract_tb
from unittest import mock

from ..serve import RefusedError
from ..wire import File
from .strings import evaluate_only_literals


def import_user_dir(user_dir: File) -> None:
    from fairseq.utils import import_user_module

    folder = Path(user_dir)
    # fairseq leaves the folder's parent on the import path, and that may be a stranger's SOURCE.
    # Bytecode goes to the scratch folder, so that what runs is the code that was hashed.
    with mock.patch.multiple(sys, path=list(sys.path), pycache_prefix=str(Path("pyc").absolute())):
        try:
            import_user_module(argparse.Namespace(user_dir=str(folder)))
        except (Exception, SystemExit) as error:  # it is the user's code, and may fail in any way
            raise RefusedError(_failure(folder, error)) from error
    evaluate_only_literals(folder.name)


def _failure(folder: Path, error: BaseException) -> str:
    places = [
        f" ({Path(frame.filename).relative_to(folder).as_posix()}, line {frame.lineno})"
        for frame in extract_tb(error.__traceback__)
        if folder in Path(frame.filename).parents
    ]
    return (
        f"--user-dir {folder.name} failed to import: {type(error).__name__}: {error}"
        f"{''.join(places[-1:])}; if it needs other packages or another fairseq, "
        "name that environment with --reference-python"
    )
