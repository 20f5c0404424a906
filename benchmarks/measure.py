"""Times a whole process, and samples the memory of its process tree."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SAMPLE_SECONDS = 0.05
_HAS_ENDED = (FileNotFoundError, ProcessLookupError)


@dataclass
class Measurement:
    seconds: float
    peak_bytes: int
    """The largest sum of resident memory over the process and its descendants."""
    cpu_seconds: float
    """Of all threads and descendants. Spread over every core, it is the least time possible."""
    stdout: str
    unbacked_bytes: int = 0
    """Likewise, of the memory that no file backs, which alone the kernel cannot take back."""

    def __str__(self):
        return (
            f"{self.seconds:.2f} s, {self.peak_bytes / 1e9:.2f} GB, {self.cpu_seconds:.1f} s of CPU"
        )


def measure(command, **options):
    if not Path("/proc/thread-self/children").exists():
        raise SystemExit("the benchmarks need a Linux whose /proc lists the children of a process")
    start, spent = time.perf_counter(), _cpu_of_children()
    with tempfile.TemporaryFile("w+") as stdout, ThreadPoolExecutor() as sampler:
        process = subprocess.Popen(list(map(str, command)), stdout=stdout, **options)
        peak = sampler.submit(_peak_bytes, process)
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, command)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        resident, unbacked = peak.result()
        return Measurement(seconds, resident, _cpu_of_children() - spent, stdout.read(), unbacked)


def _peak_bytes(process):
    peaks = 0, 0
    while process.poll() is None:
        sizes = [(0, 0), *_sizes_in_tree(process.pid)]
        peaks = tuple(map(max, peaks, map(sum, zip(*sizes, strict=True))))
        time.sleep(SAMPLE_SECONDS)
    return peaks


def _sizes_in_tree(pid):
    """With all descendants. psutil would search every process, and slow down what is measured."""
    with contextlib.suppress(*_HAS_ENDED):
        status = Path(f"/proc/{pid}/status").read_text()
        sizes = {kind: 1024 * int(size) for kind, size in re.findall(r"Rss(\w+):\s+(\d+)", status)}
        yield sum(sizes.values()), sum(sizes.values()) - sizes.get("File", 0)
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(*_HAS_ENDED):
                for child in (thread / "children").read_text().split():
                    yield from _sizes_in_tree(child)


def _cpu_of_children():
    times = os.times()
    return times.children_user + times.children_system
