"""The fairseq plug-in that the user named. The one that a checkpoint records is never imported."""

from __future__ import annotations

import argparse
import copy
import sys
from pathlib import Path
from traceback import extract_tb
from typing import Any
from unittest import mock

from .. import disclosures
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


def build_as_in_training(task: Any, config: Any) -> Any:
    """`task` is one of fairseq's, set up without data. A plug-in's may build another model."""
    from fairseq.tasks import TASK_REGISTRY

    name = getattr(config, "task", None)
    own = TASK_REGISTRY.get(name) if isinstance(name, str) else None
    if own is None or own.build_model.__module__.startswith("fairseq."):
        return task.build_model(config)
    stand_in = copy.copy(task)
    stand_in.__class__ = own
    try:
        return stand_in.build_model(config)
    except AttributeError:  # it needs what its constructor would have read from the training data
        disclosures.assume(f"that the plug-in's task {name} builds the model as fairseq's own does")
        return task.build_model(config)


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
