"""The Action's own installation, from the package index, as the jobs that run no model make it."""

import os
import subprocess
import sys
from pathlib import Path

import hubport
from tests.conftest import ROOT


def test_the_installed_package_pushes_without_torch(runner, hub, example):
    Path("needs.txt").write_text("iniconfig==2.0.0\nmdurl==0.1.1\n")
    runner.give(command="push", requirements="needs.txt\nsix", upgrade="mdurl")
    environment = os.environ | {"BASE_PYTHON": sys.executable, "HUBPORT_PYTHON": ""}

    subprocess.run([ROOT / "scripts/action-install"], env=environment, check=True)

    python = Path((runner.folder / "output").read_text().strip().removeprefix("python="))
    installed = {path.stem for path in python.parent.parent.glob("lib/*/site-packages/*.dist-info")}
    names = {each.partition("-")[0] for each in installed}
    assert {"hubport", "six", "mdurl"} <= names
    assert "torch" not in names
    assert "iniconfig-2.0.0" in installed
    assert "mdurl-0.1.1" not in installed

    hubport.convert(example, "converted", hubport.Recipe(verify=False))
    runner.give(model="acme/a", from_="converted", args="--allow-unverified")
    subprocess.run([python, "-P", "-m", "hubport.action"], check=True)
    assert runner.outputs["pr-url"] == f"{hub.url}/acme/a/discussions/1"

    # Here the templates come from the wheel.
    subprocess.run([python, "-P", "-m", "hubport", "init", example], check=True)
    written = {path.name for path in Path(".github/workflows").iterdir()}
    assert written == {path.name for path in (ROOT / "workflows").iterdir()}
