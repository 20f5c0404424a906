"""A family's checkpoints are forged again only when its own code or its runtime changes."""

import shutil
from dataclasses import replace

from forge import cached

MODULES = ("fairseq_roberta", "fairseq_hubert", "tf1_electra", "tf1_convbert", "keras_dozen")


def changed_by(change):
    before = {module: cached.version_of(module) for module in MODULES}
    change()
    return [module for module in MODULES if cached.version_of(module) != before[module]]


def test_an_edit_affects_only_the_modules_that_import_the_file(tmp_path, monkeypatch):
    forge = shutil.copytree(cached.ROOT / "forge", tmp_path / "forge")
    monkeypatch.setattr(cached, "ROOT", tmp_path)
    edited = forge / "tf1_electra.py"

    changed = changed_by(lambda: edited.write_text(f"{edited.read_text()}\n"))

    assert changed == ["tf1_electra", "tf1_convbert"]


def test_other_pins_affect_only_the_modules_of_that_runtime(monkeypatch):
    other = replace(cached.RUNTIMES["tensorflow"], foreign_wheel=("another==1",))

    changed = changed_by(lambda: monkeypatch.setitem(cached.RUNTIMES, "tensorflow", other))

    assert changed == ["tf1_electra", "tf1_convbert", "keras_dozen"]
