"""The Action's install step, on a runner that has only setup-python's Python."""

import os
import re
import subprocess
import tomllib
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import hubport
from tests.action import bare_runner
from tests.action.bare_runner import applies, pins
from tests.conftest import ROOT


@pytest.fixture(scope="session")
def offline(request):
    return bare_runner.prepare(request.config.cache.mkdir("bare-runner"))


def set_up_python(folder, offline, update_environment):
    """Run the stand-in, and give the Python and the variables that it exports."""
    files = {
        f"GITHUB_{name}": folder / f"setup-python-{name}" for name in ("OUTPUT", "ENV", "PATH")
    }
    for file in files.values():
        file.write_text("")
    variables = os.environ | offline | files | {"UPDATE_ENVIRONMENT": update_environment}
    subprocess.run([bare_runner.SETUP_PYTHON / "find-python"], env=variables, check=True)
    exported = dict(line.split("=", 1) for line in files["GITHUB_ENV"].read_text().splitlines())
    return files["GITHUB_OUTPUT"].read_text().strip().removeprefix("python-path="), exported


@pytest.fixture
def install(runner, offline):
    """Runs the step, which also sees the wheels of `release`, and gives its output `python`."""
    (index := Path("index").absolute()).mkdir()
    variables = offline | {
        "BASE_PYTHON": set_up_python(runner.folder, offline, "false")[0],
        "HUBPORT_PYTHON": "",
        "PIP_FIND_LINKS": f"{offline['PIP_FIND_LINKS']} {index}",
        "UV_FIND_LINKS": f"{offline['UV_FIND_LINKS']},{index}",
    }

    def install(command, requirements="", upgrade=""):
        runner.give(command=command, requirements=requirements, upgrade=upgrade)
        subprocess.run([ROOT / "scripts/action-install"], env=os.environ | variables, check=True)
        return Path((runner.folder / "output").read_text().splitlines()[-1].removeprefix("python="))

    return install


def release(name, version, *requires, build=""):
    """Publish a wheel that holds no code."""
    files = {
        "METADATA": ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        + [f"Requires-Dist: {each}" for each in requires],
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "RECORD": [f"{name}-{version}.dist-info/{each},," for each in ("METADATA", "WHEEL")],
    }
    with zipfile.ZipFile(f"index/{name}-{version}{build}-py3-none-any.whl", "w") as wheel:
        for file, lines in files.items():
            wheel.writestr(f"{name}-{version}.dist-info/{file}", "\n".join(lines) + "\n")


def installed(python):
    found = distributions(path=list(map(str, python.parents[1].glob("lib/*/site-packages"))))
    return {canonicalize_name(each.name): each.version.partition("+")[0] for each in found}


def locked(lock):
    here = filter(applies, pins(lock).values())
    versions = {each.name: str(each.specifier).removeprefix("==") for each in here}
    return versions | {"hubport": hubport.__version__}


def test_the_stand_ins_python_starts_only_with_its_library_path(tmp_path, offline):
    python, nothing = set_up_python(tmp_path, offline, "false")
    _, exported = set_up_python(tmp_path, offline, "true")

    alone = subprocess.run([python, "-V"], env=nothing, capture_output=True, text=True)

    assert "error while loading shared libraries: libpython" in alone.stderr
    assert subprocess.run([python, "-V"], env=exported).returncode == 0


def test_the_python_and_its_children_start_and_keep_the_runners_libraries(install):
    python = install("list")
    child = "import os; print(os.environ['LD_LIBRARY_PATH'])"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"

    def library_path(**variables):
        return subprocess.check_output([python, "-c", parent], env=variables, text=True).strip()

    [own] = library_path().split(":")
    assert list(Path(own).glob("libpython*"))
    assert library_path(LD_LIBRARY_PATH="/cuda/lib64") == f"{own}:/cuda/lib64"


def test_the_jobs_with_the_token_get_only_the_locked_files(install):
    for name in ("uv", "hatchling", "idna"):
        release(name, "999")
    release("mdurl", locked("no-model")["mdurl"], build="-1")  # added to a release afterwards

    [python] = {install(command) for command in ("list", "push", "tag")}

    assert installed(python) == locked("no-model")
    assert "torch" not in installed(python)
    assert subprocess.run([python, "-c", "from mdurl import parse"]).returncode == 0


def test_the_jobs_that_run_a_model_get_the_locked_versions(install):
    release("transformers", "5.999")

    assert locked("model").items() <= installed(install("convert")).items()


def test_requirements_pass_the_lock_and_upgrade_moves_only_what_it_must(install):
    for version in ("1", "2"):
        release("named", version, "content", f"outgrown>={version}")
        release("content", version)
        release("outgrown", version)
    release("mdurl", "0.0.1")
    release("idna", "999")
    Path("needs.txt").write_text("named==1\ncontent==1\noutgrown==1\n")

    python = install("push", requirements="needs.txt\nmdurl<0.1", upgrade="named idna>=3\n")

    changed = {"named": "2", "outgrown": "2", "content": "1", "mdurl": "0.0.1", "idna": "999"}
    assert installed(python) == locked("no-model") | changed


def test_the_installed_package_pushes_without_torch(install, runner, hub, example):
    python = install("push")

    hubport.convert(example, "converted", hubport.Recipe(verify=False))
    runner.give(model="acme/a", from_="converted", args="--allow-unverified")
    subprocess.run([python, "-P", "-m", "hubport.action"], check=True)
    assert runner.outputs["pr-url"] == f"{hub.url}/acme/a/discussions/1"

    # Here the templates come from the wheel.
    subprocess.run([python, "-P", "-m", "hubport", "init", "--sweep", example], check=True)
    written = {path.name for path in Path(".github/workflows").iterdir()}
    assert written == {path.name for path in (ROOT / "workflows").iterdir()}


def test_the_locks_satisfy_pyproject():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    always, extras = (settings["project"][key] for key in ("dependencies", "optional-dependencies"))
    left_out = (ROOT / "locks/model-libraries.txt").read_text().splitlines()
    needs = {
        "build": settings["build-system"]["requires"],
        "model": always + extras["gs"] + extras["s3"],
        "no-model": [each for each in always if Requirement(each).name not in left_out],
        "uv": [str(pins("model")["uv"])],
    }

    for lock, requirements in needs.items():
        versions = locked(lock)
        for each in filter(applies, map(Requirement, requirements)):
            name = canonicalize_name(each.name)
            assert name in versions, "run scripts/lock"
            assert versions[name] in each.specifier, "run scripts/lock"


def test_the_locks_name_no_index_and_no_gpu_library():
    for lock in (ROOT / "locks").iterdir():
        assert not re.search("://|index|nvidia|cuda|triton|[+]cpu", lock.read_text()), lock
