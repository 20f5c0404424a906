"""A reference worker as a child process: what it is given, and how its end is read."""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, cast

from hubport.errors import RuntimeSetupError, SourceError, UsageError
from hubport.progress import SILENT, Progress
from hubport.reference.runtimes import Runtime
from hubport.reference.workers.tuning import WORKER_VARIABLES
from hubport.scratch import scratch_folder

TIME_LIMIT_SECONDS = 3600
LOG_LINES_SHOWN = 6

_ROOT = Path(__file__).parents[2]
_OWN_CODE = ("hubport/reference/workers", "hubport/families/*/*/reference*")
# An allow-list, so that no token reaches a process that opens a stranger's file.
_INHERITED = re.compile(
    r"""
    PATH | SYSTEMROOT | (DY)?LD_LIBRARY_PATH
    | (OMP | MKL | OPENBLAS) _\w+                                  # threads
    | CUDA_\w+ | PYTORCH_NVML_BASED_CUDA_CHECK                     # NVIDIA
    | (HIP | HSA | MIOPEN | ROCM | ROCR) _\w+ | GPU_DEVICE_ORDINAL # AMD
    | (ROCBLAS | HIPBLASLT) _TENSILE_LIBPATH
    | PYTORCH_ (CUDA_ | HIP_)? ALLOC_CONF                          # allocators
    | PYTORCH_NO_ (CUDA | HIP) _MEMORY_CACHING
    | TF_FORCE_GPU_ALLOW_GROWTH | TF_GPU_ALLOCATOR
    """,
    re.VERBOSE,
)
# Even under those prefixes: secrets, and switches for TF32, which AMD also calls XF32.
_WITHHELD = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|KEY|AUTH|[TX]F32")
# As Python, torch and TensorFlow put it.
_OUT_OF_MEMORY = re.compile("MemoryError|can(not|'t) allocate memory|ResourceExhausted", re.I)
_WAY_FORWARD = "if the checkpoint needs a fork, name that environment with --reference-python"
_NEEDS_MEMORY = (
    "it ran from disk, which not every model can: verify with enough memory to load it whole, or, "
    f"{_WAY_FORWARD}"
)

FromDisk = Literal["mapped", "copied", "built"]
"""The weights are `mapped` from the source's files, or first `copied` into the worker's own.

A model that is `built` draws its initial weights into files, and then maps the source's.
"""


@dataclass(frozen=True)
class Reference:
    """Which worker runs the original, in which runtime, and what it is told."""

    runtime: Runtime | None
    """None where hubport's own libraries are all that the original needs."""
    worker: str
    """The module that is run, such as `f"{__package__}.reference"`, beside the family's file."""
    request: Mapping[str, object]
    """What the worker is asked, as JSON values and paths. See `workers/wire.py`."""
    from_disk: FromDisk | None = None
    """How it runs an original that does not fit in memory, if it can."""
    is_float64: bool = False
    """Whether it computes in float64, and so takes twice the memory."""

    def foreign_files(self) -> list[Path]:
        """The code of a worker that is not hubport's own, and the pins of such a runtime."""
        pins = [self.runtime.pins] if self.runtime and self.runtime.pins else []
        code = _foreign_code(self.worker).values()
        return [*pins, *(file for path in code for file in list(path.rglob("*.py")) or [path])]


@dataclass
class Worker:
    """A running reference."""

    process: subprocess.Popen[bytes]
    scratch: Path
    is_from_disk: bool = False

    def wait(self) -> Path:
        """Return the folder with the worker's results, or say why there are none."""
        try:
            status = self.process.wait(TIME_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            raise RuntimeSetupError(
                f"the original gave no result within {TIME_LIMIT_SECONDS} seconds"
            ) from None
        if status == 0 and (self.scratch / "recording.json").exists():
            return self.scratch
        if (refusal := self.scratch / "refusal.txt").exists():
            raise SourceError(refusal.read_text(encoding="utf-8"))
        if status < 0:
            name = signal.Signals(-status).name
            hint = "this usually means that memory ran out" if name == "SIGKILL" else None
            raise RuntimeSetupError(f"the original's process was ended by {name}", hint=hint)
        if _OUT_OF_MEMORY.search(cause := self._cause()):
            raise RuntimeSetupError(
                f"the original ran out of memory: {cause}",
                hint="verify on a larger machine, or pass --no-verify",
            )
        # On a full disk the worker may not have been able to say so.
        if os.strerror(errno.ENOSPC) in cause or not shutil.disk_usage(self.scratch).free:
            raise RuntimeSetupError(
                f"the original ran out of disk space in {self.scratch.parent}",
                hint=f"{_scratch_variable(self.is_from_disk)} moves its scratch folder",
            )
        hint = _NEEDS_MEMORY if self.is_from_disk else _WAY_FORWARD
        raise RuntimeSetupError(f"the original could not run: {cause}", hint=hint)

    def _cause(self) -> str:
        if (failure := self.scratch / "failure.txt").exists():
            return failure.read_text(encoding="utf-8")
        log = (self.scratch / "log.txt").read_text(encoding="utf-8", errors="replace")
        return "\n".join(log.splitlines()[-LOG_LINES_SHOWN:]) or "it ended without a word"


@contextmanager
def start_worker(
    reference: Reference, *, python: Path | None = None, progress: Progress = SILENT
) -> Iterator[Worker]:
    """Start the reference, in the user's `python` if given. It ends with the block."""
    path = [] if python else _import_path(reference.runtime, progress)
    # A worker may copy weights into its folder, and the system's temporary one may lie in memory.
    spill = cast(Path | None, reference.request.get("spill"))
    is_from_disk = spill is not None
    with ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder("hubport-reference-", spill))
            _copy_code(reference.worker, scratch)
            request = json.dumps(reference.request, default=lambda path: str(path.absolute()))
            (scratch / "request.json").write_text(request, encoding="utf-8")
            process = stack.enter_context(_spawn(python, reference, scratch, path))
        except OSError as error:
            # `copytree` goes on past a failure, then lists each file with its reason.
            reason = error.args[0][0][-1] if isinstance(error, shutil.Error) else error
            raise RuntimeSetupError(
                f"cannot write the original's temporary files: {reason}",
                hint=f"make room for them, or set {_scratch_variable(is_from_disk)} "
                "to another folder",
            ) from error
        stack.callback(process.kill)
        yield Worker(process, scratch, is_from_disk)


def _scratch_variable(is_from_disk: bool) -> str:
    """The environment variable that decides where a worker's folder lies."""
    return "HUBPORT_CACHE" if is_from_disk else "TMPDIR"


def _copy_code(worker: str, scratch: Path) -> None:
    """Copy the references alone, into packages that are otherwise empty.

    These hide the real packages from the worker, so that it cannot import the converter.
    """
    own = {path.relative_to(_ROOT): path for glob in _OWN_CODE for path in _ROOT.glob(glob)}
    for place, path in (own | _foreign_code(worker)).items():
        (scratch / place.parent).mkdir(parents=True, exist_ok=True)
        for package in place.parents[:-1]:
            (scratch / package / "__init__.py").touch()
        (shutil.copytree if path.is_dir() else shutil.copy)(path, scratch / place)


def _foreign_code(worker: str) -> dict[Path, Path]:
    """A plug-in's worker is one file, or a folder with a `__main__.py`. By its place in a copy."""
    if worker.startswith("hubport."):
        return {}
    spec = find_spec(worker)
    if is_folder := spec and spec.submodule_search_locations:
        spec = find_spec(f"{worker}.__main__")
    if not (spec and spec.origin):
        name = worker.rpartition(".")[2] + ("/__main__.py" if is_folder else ".py")
        raise UsageError(f"the plug-in's reference, {name}, is missing")
    path = Path(spec.origin).parent if is_folder else Path(spec.origin)
    return {Path(*worker.split(".")[:-1], path.name): path}


def _import_path(runtime: Runtime | None, progress: Progress) -> list[str]:
    if runtime:
        return [str(runtime.install(progress)), *_import_path(runtime.base, progress)]
    # The host's whole path: part of it may hang on the real home or on PYTHONPATH.
    return [entry for entry in sys.path[1:] if entry]


def _environment(runtime: Runtime | None, home: Path, path: list[str]) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if _INHERITED.fullmatch(name) and not _WITHHELD.search(name)
    }
    own = {"HOME": str(home), "TMPDIR": str(home), "PYTHONUTF8": "1", "HF_HUB_OFFLINE": "1"}
    own |= WORKER_VARIABLES
    if path:
        own["PYTHONPATH"] = os.pathsep.join(path)
    return inherited | own | dict(runtime.variables if runtime else {})


def _spawn(
    python: Path | None, reference: Reference, scratch: Path, path: list[str]
) -> subprocess.Popen[bytes]:
    program = Path(shutil.which(python) or python).absolute() if python else sys.executable
    with (scratch / "log.txt").open("wb") as log:
        try:
            return subprocess.Popen(
                [program, "-m", "hubport.reference.workers", reference.worker],
                cwd=scratch,
                env=_environment(reference.runtime, scratch, path),
                stdin=subprocess.PIPE,  # the worker ends when this closes, even if we are killed
                stdout=log,
                stderr=log,
            )
        except OSError as error:
            raise RuntimeSetupError(
                f"cannot start {program}: {error.strerror}",
                hint="--reference-python takes the path of a Python interpreter",
            ) from error
