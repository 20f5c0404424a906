"""A self-hosted runner without hubport, on which the Action installs with no network."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
LOCKS = ROOT / "locks"
SETUP_PYTHON = Path(__file__).with_name("standins") / "setup-python"
ACTION_FOLDERS = (".github", "hubport", "locks", "scripts", "workflows")
ACTION_FILES = ("action.yml", "LICENSE", "pyproject.toml", "README.md")
# uv files what it has cached under the index that it came from.
UV_INDEXES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL")


def copy_action(target: Path) -> None:
    """Copy what the Action needs of this checkout, as a runner's download of it would hold it."""
    compiled = shutil.ignore_patterns("__pycache__")
    for name in ACTION_FOLDERS:
        shutil.copytree(ROOT / name, target / name, symlinks=True, ignore=compiled)
    for name in ACTION_FILES:
        shutil.copy(ROOT / name, target)


def prepare(cache: Path) -> dict[str, str]:
    """Gather what the locks name, and give the variables under which they install offline.

    This needs the package index the first time. uv's part stays in uv's own cache, which has most
    of it since scripts/install ran.
    """
    cache = cache.absolute()
    cache.mkdir(parents=True, exist_ok=True)
    wheels, uv_cache = cache / "wheels", Path(run(find_uv_bin(), "cache", "dir").strip())
    with FileLock(cache / "lock"):
        download_wheels(wheels)
        fill_uv_cache(cache, uv_cache)
    return {
        "AGENT_TOOLSDIRECTORY": str(tool_cache(cache)),
        "PIP_FIND_LINKS": str(wheels),
        "PIP_NO_INDEX": "1",
        "UV_CACHE_DIR": str(uv_cache),
        "UV_FIND_LINKS": str(wheels),
        "UV_OFFLINE": "1",
    } | {name: value for name, value in os.environ.items() if name in UV_INDEXES}


def tool_cache(cache: Path) -> Path:
    """A tool cache with a Python that, like setup-python's, starts only with LD_LIBRARY_PATH."""
    version, tools = platform.python_version(), cache / "tools"
    home = tools / "Python" / version / "x64"
    interpreter, stdlib = Path(sys.executable).resolve(), Path(sysconfig.get_path("stdlib"))
    with FileLock(cache / "lock"):
        if (home / "bin/python").exists() and (home / "lib" / stdlib.name).resolve() == stdlib:
            return tools
        shutil.rmtree(tools, ignore_errors=True)
        (home / "bin").mkdir(parents=True)
        (home / "lib").mkdir()
        (home / "lib" / stdlib.name).symlink_to(stdlib)
        library = [
            "-shared",
            "-fPIC",
            f'-DINTERPRETER="{interpreter}"',
            SETUP_PYTHON / "libpython.c",
        ]
        run("gcc", *library, "-o", home / "lib/libpython-standin.so")
        built_for = f"-Wl,-rpath,/opt/hostedtoolcache/Python/{version}/x64/lib"
        run("gcc", f"-L{home}/lib", "-lpython-standin", built_for, "-o", home / "bin/python")
    return tools


def pins(lock: str) -> dict[str, Requirement]:
    lines = re.findall(r"^\w[^\\\n]*", (LOCKS / f"{lock}.txt").read_text(), re.MULTILINE)
    return {each.name: each for each in map(Requirement, lines)}


def download_wheels(wheels):
    """uv, which pip installs, and torch, of which pip's settings may point to a CPU build."""
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", wheels]
    locked = pins("model")
    wanted = [str(locked["uv"]), str(locked["torch"])]
    if (done := wheels / "+".join(wanted)).exists():
        return
    shutil.rmtree(wheels, ignore_errors=True)
    run(*download, "--no-deps", *wanted)
    [torch] = wheels.glob("torch-*.whl")
    [metadata] = [path for path in zipfile.Path(torch).iterdir() if path.suffix == ".dist-info"]
    needs = filter(applies, map(Requirement, PathDistribution(metadata).requires))
    if gpu_libraries := [str(each) for each in needs if canonicalize_name(each.name) not in locked]:
        run(*download, *gpu_libraries)
    done.touch()


def applies(requirement):
    return not requirement.marker or requirement.marker.evaluate()


def fill_uv_cache(cache, uv_cache):
    """Install each lock into a folder that stays, so that uv has nothing to do the next time."""
    run(find_uv_bin(), "python", "find", "--no-config", sys.executable)  # creates the cache
    # The tag is as old as uv's cache: after `uv cache clean`, everything is installed anew.
    created = (uv_cache / "CACHEDIR.TAG").stat().st_mtime_ns
    for lock in ("build", "no-model", "model"):
        target = cache / f"{sys.implementation.cache_tag}-{created}" / lock
        install = ["pip", "install", "--quiet", "--no-config", "--python", sys.executable]
        locked = ["--requirements", LOCKS / f"{lock}.txt", "--excludes", "-"]
        run(find_uv_bin(), *install, "--target", target, *locked, input="torch")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout
