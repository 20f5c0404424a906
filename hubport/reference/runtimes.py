"""The original frameworks, pinned, each installed into a cache folder of its own on first use."""

import hashlib
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from hubport.cache import cache_folder
from hubport.errors import RuntimeSetupError, UsageError
from hubport.progress import SILENT, Progress
from hubport.scratch import scratch_folder

_REQUIREMENTS = Path(__file__).with_name("requirements")
_WAY_FORWARD = (
    "check that a Python package index can be reached, or name an environment that has the "
    "framework with --reference-python, or skip the proof with --no-verify"
)


@dataclass(frozen=True)
class Runtime:
    """Packages that go in front of the host's own on a worker's path."""

    name: str
    description: str
    megabytes: int
    foreign_wheel: tuple[str, ...] = ()
    """Arguments that make uv unpack one more wheel, built for another Python."""
    pins: Path | None = None
    """A plug-in's requirements file. It lists every package: no dependency is resolved."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What its workers need in their environment."""
    base: "Runtime | None" = None
    """A runtime whose packages it needs too."""

    @property
    def folder(self) -> Path:
        """Named after the pins and the interpreter, so that a change to either installs anew."""
        identity = (self._requirements.read_text(), self.foreign_wheel, sysconfig.get_platform())
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        return self._home / f"{sys.implementation.cache_tag}-{digest}"

    @property
    def is_installed(self) -> bool:
        return self.folder.is_dir()

    @property
    def outdated(self) -> list[Path]:
        """What this version of Python installed from other pins."""
        installed = self._home.glob(f"{sys.implementation.cache_tag}-*")
        return [folder for folder in installed if folder != self.folder]

    def install(self, progress: Progress = SILENT) -> Path:
        """Install unless present. The folder appears whole or not at all."""
        if self.is_installed:
            return self.folder
        try:
            title = f"Installing {self.description} ({self.megabytes} MB, once)"
            with progress.step(title), self._lock():
                if not self.is_installed:  # another run may have held the lock
                    self._install_afresh()
        except OSError as error:
            raise RuntimeSetupError(
                f"cannot install {self.description}: {error}",
                hint="HUBPORT_CACHE moves the cache",
            ) from error
        return self.folder

    def remove(self) -> bool:
        """Remove every installed version, and say whether there was one."""
        with self._lock():
            if not self._home.is_dir():
                return False
            # Renamed first, so that an interrupted removal cannot pass for an installation.
            doomed = self._home.with_suffix(".removed")
            shutil.rmtree(doomed, ignore_errors=True)
            shutil.rmtree(self._home.rename(doomed))
            return True

    def _install_afresh(self) -> None:
        self._home.mkdir(exist_ok=True)
        # A new folder each time: the uv of a killed run may still be writing to its own.
        with scratch_folder("partial-", self._home) as scratch:
            packages = scratch / "packages"
            self._run_uv(packages, "--requirement", str(self._requirements))
            if self.foreign_wheel:
                self._run_uv(packages, *self.foreign_wheel)
            packages.rename(self.folder)

    def _run_uv(self, target: Path, *arguments: str) -> None:
        command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--compile-bytecode"]
        command += ["--python", sys.executable, "--target", str(target), *arguments]
        # Run in the cache, so that the settings of the user's current project do not apply.
        run = subprocess.run(
            command, cwd=self._home.parent, capture_output=True, text=True, errors="replace"
        )
        if run.returncode:
            raise RuntimeSetupError(
                f"cannot install {self.description}:\n{run.stderr.strip()}", hint=_WAY_FORWARD
            )

    def _lock(self) -> FileLock:
        self._home.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self._home.with_suffix(".lock"))

    @property
    def _home(self) -> Path:
        """A plug-in's runtime may have the name of a built-in one, and shares nothing with it."""
        return cache_folder("runtimes") / (f"plugin-{self.name}" if self.pins else self.name)

    @property
    def _requirements(self) -> Path:
        return self.pins or _REQUIREMENTS / f"{self.name}.txt"


FAIRSEQ = Runtime(
    "fairseq",
    "fairseq 0.12.2",
    megabytes=55,
    # The last official wheel is for Python 3.8. Inference needs none of its compiled parts.
    foreign_wheel=(
        "--only-binary=:all:",
        "--python-version=3.8",
        "--python-platform=x86_64-manylinux2014",
        "fairseq==0.12.2",
    ),
)

WAVLM = Runtime("wavlm", "WavLM.py from s3prl 0.4.18", megabytes=8, base=FAIRSEQ)
TORCHAUDIO = Runtime("torchaudio", "torchaudio 2.11's filter banks", megabytes=9, base=FAIRSEQ)
ESM = Runtime("esm", "fair-esm 2.0.0", megabytes=1)
TENSORFLOW = Runtime(
    "tensorflow",
    "TensorFlow 2.22 and transformers 4.57",
    megabytes=1700,
    # It would take any GPU that it finds, and use TF32 there.
    variables={"CUDA_VISIBLE_DEVICES": "-1"},
)

TENSORFLOW_TEXT = Runtime(
    "tensorflow-text",
    "tensorflow-text 2.22",
    megabytes=26,
    variables=TENSORFLOW.variables,
    base=TENSORFLOW,
)

MESH_TENSORFLOW = Runtime(
    "mesh-tensorflow",
    "mesh-tensorflow 0.1.21",
    megabytes=4,
    variables=TENSORFLOW.variables,
    base=TENSORFLOW,
)

COLBERT = Runtime("colbert", "colbert-ai 0.2.22", megabytes=130)

PYLATE = Runtime("pylate", "PyLate 1.6.0", megabytes=6, base=COLBERT)
FLAX = Runtime(
    "flax",
    "Flax 0.10, JAX 0.6 and transformers 4.57",
    megabytes=500,
    # transformers would import the host's torch, which takes seconds.
    variables={"JAX_PLATFORMS": "cpu", "USE_TORCH": "0"},
)

RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        *(FAIRSEQ, WAVLM, TORCHAUDIO, ESM),
        *(TENSORFLOW, TENSORFLOW_TEXT, MESH_TENSORFLOW, COLBERT, PYLATE, FLAX),
    )
}


def runtime_named(name: str) -> Runtime:
    if name not in RUNTIMES:
        raise UsageError(
            f"no runtime is called {name!r}", hint=f"choose from {', '.join(RUNTIMES)}"
        )
    return RUNTIMES[name]
