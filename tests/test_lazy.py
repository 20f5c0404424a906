import subprocess
import sys

import pytest

import hubport
import hubport.pipeline


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize("package", [hubport, hubport.pipeline])
def test_every_public_name_is_found_and_no_other(package):
    names = [name for name in package.__all__ if name != "__version__"]

    assert [getattr(package, name).__name__ for name in names] == names
    assert not any(hasattr(package, name) for name in ("absent", "absent.too", "__main__"))


def test_a_module_is_reached_through_its_package():
    result = run("import hubport.pipeline; print(hubport.pipeline.planning.plan.__name__)")

    assert result.stdout == "plan\n", result.stderr


def test_a_broken_library_shows_as_itself():
    result = run("import hubport.manifest, numpy; del numpy.dtype; hubport.convert")

    assert result.stderr.splitlines()[-1].startswith("AttributeError: module 'numpy'")
