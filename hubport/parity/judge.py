"""Hands a folder to the comparison for its library."""

from collections.abc import Callable
from pathlib import Path

from hubport.location import is_utf8
from hubport.parity.no_code import refuse_code
from hubport.parity.report import Check, Report, failing_as
from hubport.parity.target import Target
from hubport.reference.workers.devices import Device
from hubport.reference.workers.recording import Recording
from hubport.scratch import scratch_folder


def judge(
    folder: Path, target: Target, original: Callable[[], Recording], device: Device
) -> Report:
    if is_utf8(folder):
        return _judge(folder, target, original, device)
    with scratch_folder("hubport-link-") as scratch:  # tokenizers opens only paths in UTF-8
        (link := scratch / "model").symlink_to(folder.absolute())
        return _judge(link, target, original, device)


def _judge(
    folder: Path, target: Target, original: Callable[[], Recording], device: Device
) -> Report:
    refused: list[Check] = []
    with failing_as("no code", refused, folder):
        refuse_code(folder)
    if refused:
        return Report.of(original(), device.name, refused)
    if target.library == "sentence-transformers":
        from hubport.parity.colbert import compare_colbert

        return compare_colbert(folder, target, original, device)
    from hubport.parity.compare import compare

    return compare(folder, target, original, device)
