"""Times a whole process, and samples the memory of its process tree."""

import contextlib
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass

import psutil

SAMPLE_SECONDS = 0.05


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
    peak, start, spent = 0, time.perf_counter(), _cpu_of_children()
    with tempfile.TemporaryFile("w+") as stdout:
        process = psutil.Popen(list(map(str, command)), stdout=stdout, **options)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in tree))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        stdout.seek(0)
        return Measurement(seconds, peak, _cpu_of_children() - spent, stdout.read())


def _cpu_of_children():
    times = os.times()
    return times.children_user + times.children_system
