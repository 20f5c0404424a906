"""Times a whole process, and samples the memory of its process tree."""

import contextlib
import mmap
import os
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
        return Measurement(seconds, peak.result(), _cpu_of_children() - spent, stdout.read())


def _peak_bytes(process):
    peak = 0
    while process.poll() is None:
        peak = max(peak, _resident_bytes(process.pid))
        time.sleep(SAMPLE_SECONDS)
    return peak


def _resident_bytes(pid):
    """With all descendants. psutil would search every process, and slow down what is measured."""
    total = 0
    with contextlib.suppress(*_HAS_ENDED):
        total += int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * mmap.PAGESIZE
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(*_HAS_ENDED):
                total += sum(map(_resident_bytes, (thread / "children").read_text().split()))
    return total


def _cpu_of_children():
    times = os.times()
    return times.children_user + times.children_system
