"""`--keep-failed`: a folder that failed parity, kept to be looked at and never to be published."""

import json
import shutil
from pathlib import Path

from hubport.errors import UsageError
from hubport.manifest import CARD_NAME, FORMAT_VERSION, MANIFEST_NAME, Summary, is_failed
from hubport.parity.report import Report
from hubport.staging import staged

_CARD = """\
# This model failed parity

It does not behave like its original. hubport kept it only to be looked at, and refuses to publish
or convert it. `hubport.json` has the report.
"""


def check_can_keep(place: Path) -> None:
    if place.exists() and not (place.is_dir() and (is_failed(place) or not any(place.iterdir()))):
        raise UsageError(f"--keep-failed {place} is in use", hint="name a new or empty folder")


def keep(folder: Path, place: Path, model: Summary, report: Report) -> None:
    """Move the files of `folder` to `place`. Its hubport.json is the mark."""
    check_can_keep(place)
    record = {
        "format_version": FORMAT_VERSION,
        "verdict": "failed",
        "model": model.model_dump(mode="json"),
        "parity": report.model_dump(mode="json"),
    }
    with staged(place) as kept:
        for path in folder.iterdir():
            shutil.move(path, kept)
        (kept / MANIFEST_NAME).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        (kept / CARD_NAME).write_text(_CARD, encoding="utf-8")
