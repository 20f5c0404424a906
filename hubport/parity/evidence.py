"""The original's recorded outputs, thinned so that a repo can carry them."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import TypeAdapter

from hubport.errors import SourceError
from hubport.parity.target import Target
from hubport.reference.workers.recording import FORMAT_VERSION, Output, Peaks, Recording
from hubport.reference.workers.text_batches import spread

VALUES_KEPT = 200_000
"""About this many, shared equally among the outputs: 0.8 MB."""
FEWEST_COLUMNS = 64
MAX_UNPACKED_BYTES = 256 << 20
_INDEX = "index.json"


@dataclass(frozen=True)
class Evidence:
    files: Mapping[str, str]
    """The hashes of the files that were proved against this recording."""
    target: Target
    recording: Recording

    @classmethod
    def of(cls, files: Mapping[str, str], target: Target, recording: Recording) -> Self:
        share = VALUES_KEPT // sum(len(batch.outputs) for batch in recording.batches)
        batches = [
            replace(batch, outputs={name: _thinned(o, share) for name, o in batch.outputs.items()})
            for batch in recording.batches
        ]
        source, written = (
            each and each.thinned() for each in (recording.vocabulary, recording.target_vocabulary)
        )
        thinned = replace(recording, batches=batches, vocabulary=source, target_vocabulary=written)
        return cls(files, target, thinned)

    def to_bytes(self) -> bytes:
        recording, arrays = self.recording.packed()
        index = {
            "format_version": self.recording.format_version,
            "files": self.files,
            "target": asdict(self.target),
            "recording": recording,
        }
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        with zipfile.ZipFile(buffer, "a") as archive:
            archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index), zipfile.ZIP_DEFLATED)
        return buffer.getvalue()

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as arrays:
            if sum(entry.file_size for entry in arrays.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
            index = json.loads(arrays[_INDEX])
            if index["format_version"] > FORMAT_VERSION:
                raise SourceError(f"{path.name} is from a newer hubport", hint="upgrade hubport")
            target = TypeAdapter(Target).validate_python(index["target"])
            return cls(index["files"], target, Recording.unpacked(index["recording"], arrays))


def _thinned(output: Output, share: int) -> Output:
    """An even sample, with the magnitudes that set its tolerances, which must not move."""
    values = output.values
    if values.size <= share or values.dtype.kind != "f":
        return output
    count, width = values.shape
    peak_row, peak_column = np.unravel_index(np.abs(values).argmax(), values.shape)
    columns = spread(width, max(FEWEST_COLUMNS, share // count))
    rows = np.union1d(spread(count, max(1, share // len(columns))), [peak_row])
    if width > len(columns) * count:  # a vocabulary: keep what each position predicts
        columns = np.union1d(columns, values[rows].argmax(axis=1))
    columns = np.union1d(columns, [peak_column])
    whole = output.peaks or Peaks.of(values)
    peaks = Peaks(whole.rows[rows], whole.columns[columns])
    sample = values[np.ix_(rows, columns)]
    return Output(output.shape, output.rows[rows], sample, columns, count, peaks)
