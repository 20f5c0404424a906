import hashlib
import subprocess
import sys

import hubport


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_every_public_name_is_found_and_no_other():
    names = [name for name in hubport.__all__ if name != "__version__"]

    assert [getattr(hubport, name).__name__ for name in names] == names
    assert not any(hasattr(hubport, name) for name in ("absent", "absent.too", "__main__"))


def test_a_module_is_reached_through_its_package():
    result = run("import hubport; print(hubport.hashing.sha256_of.__name__)")

    assert result.stdout == "sha256_of\n", result.stderr


def test_a_broken_library_shows_as_itself():
    result = run("import hubport.manifest, numpy; del numpy.dtype; hubport.convert")

    assert result.stderr.splitlines()[-1].startswith("AttributeError: module 'numpy'")


def test_a_program_written_for_the_first_release_runs(example, out):
    from hubport.pipeline import convert
    from hubport.pipeline.hashes import Hashes

    hashes = Hashes.ahead_of_pulling(example)
    manifest = convert(example, out, hubport.Recipe(verify=False), hashes=hashes)

    weights = (example / "model.pt").read_bytes()
    assert manifest.sources["model.pt"] == hashlib.sha256(weights).hexdigest()
