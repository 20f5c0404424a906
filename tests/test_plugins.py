"""Families from outside hubport, by way of examples/plugin."""

import ast
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from uv import find_uv_bin

from hubport import Project, Recipe, convert, inspect, verify
from hubport.errors import UsageError
from hubport.hashing import sha256_of
from hubport.pipeline.planning import plan
from hubport.pipeline.releasing import job_fingerprint
from hubport.pipeline.workspace import _key_of
from hubport.sdk import FAIRSEQ, probes
from hubport.testing import check_family
from tests.conftest import ROOT
from tests.docs.pages import blocks_in, commands_in

EXAMPLE = ROOT / "examples/plugin"
FILE = EXAMPLE / "hubport_rwkv/rwkv4.py"
ROWS, WIDTH, INNER = 400, 16, 40
SENTENCE = "not hubport, planned this conversion and supplied its reference."


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """As released: a bare state dict in bfloat16, and a tokenizer that has runs of spaces."""
    folder = tmp_path_factory.mktemp("rwkv")
    shapes = {"emb.weight": (ROWS, WIDTH), "head.weight": (ROWS, WIDTH)}
    norms = ["blocks.0.ln0", "ln_out"]
    for block in ("blocks.0", "blocks.1"):
        norms += [f"{block}.ln1", f"{block}.ln2"]
        squares = ("att.key", "att.value", "att.receptance", "att.output", "ffn.receptance")
        shapes |= {f"{block}.{name}.weight": (WIDTH, WIDTH) for name in squares}
        shapes |= {f"{block}.att.time_{name}": (WIDTH,) for name in ("decay", "first")}
        shapes |= {f"{block}.att.time_mix_{name}": (1, 1, WIDTH) for name in "kvr"}
        shapes |= {f"{block}.ffn.time_mix_{name}": (1, 1, WIDTH) for name in "kr"}
        shapes[f"{block}.ffn.key.weight"] = (INNER, WIDTH)
        shapes[f"{block}.ffn.value.weight"] = (WIDTH, INNER)
    shapes |= {f"{norm}.{part}": (WIDTH,) for norm in norms for part in ("weight", "bias")}
    random = torch.Generator().manual_seed(0)
    weights = {name: torch.randn(shape, generator=random) / 2 for name, shape in shapes.items()}
    torch.save({name: each.bfloat16() for name, each in weights.items()}, folder / "RWKV-4.pth")
    tokenizer = ByteLevelBPETokenizer(unicode_normalizer="nfc")
    special = ["<|endoftext|>", "<|padding|>"]
    tokenizer.train_from_iterator(probes.TEXTS, ROWS - 1, special_tokens=special)
    tokenizer.add_tokens([" " * 24])
    tokenizer.save(str(folder / "20B_tokenizer.json"))
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the example is installed."""
    folder = tmp_path_factory.mktemp("site")
    project = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("build") / "plugin")
    command = [find_uv_bin(), "pip", "install", "--no-deps", "--no-build-isolation", "--offline"]
    subprocess.run([*command, "--python", sys.executable, "--target", folder, project], check=True)
    return folder


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(site)])


@pytest.fixture(scope="module")
def converted(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted") / "rwkv"
    convert(source, folder, Recipe(plugin=[FILE]))
    return folder


@pytest.fixture
def own(tmp_path):
    """The family's file in a copy of the example, which a test may change."""
    return shutil.copytree(FILE.parent, tmp_path / "plugins") / FILE.name


def append(path, text):
    path.write_text(f"{path.read_text()}\nfrom dataclasses import replace\n{text}\n")


def said(text):
    return " ".join(text.split())


def test_the_installed_example_conforms(installed, source, tmp_path):
    harmless = {
        "It changes only offsets, of which the original has none.": [".*post_processor.*"],
        "Every byte is a token, and merges reach every token.": [".*/(fuse_unk|ignore_merges)"],
        "The option has nothing to act on.": [".*decoder/use_regex", ".*tokens/2/normalized"],
    }
    checked = check_family(source, tmp_path, harmless=harmless)

    assert checked.manifest.verdict == "passed"
    assert checked.manifest.model.plugin.name == "hubport-rwkv 0.1.0"
    assert checked.manifest.model.plugin.files.keys() == {
        *("__init__.py", "pins.txt", "reference.py", "rwkv4.py")
    }
    assert list(checked.mutants.values()).count("failed") > len(checked.mutants) / 2


def test_a_file_is_recorded_by_name_and_hashes(converted):
    text, card = ((converted / name).read_text() for name in ("hubport.json", "README.md"))
    manifest, used = json.loads(text), ("pins.txt", "reference.py", "rwkv4.py")

    assert manifest["verdict"] == "passed"
    assert manifest["model"]["plugin"] == {
        "name": "rwkv4.py",
        "family": "rwkv4",
        "files": {name: sha256_of(FILE.with_name(name)) for name in used},
    }
    assert manifest["model"]["unproved"] == ["that it was trained on 1024 tokens (context_length)"]
    assert f"**Plug-in:** rwkv4.py, {SENTENCE}" in card
    assert "examples/plugin" not in text + card


def test_the_example_without_a_tokenizer_and_rounded(source, out):
    recipe = Recipe(plugin=[FILE], tokenizer=["none"], dtype="float16")

    assert convert(source, out, recipe).verdict == "passed"


def test_a_wrong_rule_fails(source, own, out, cli):
    own.write_text(own.read_text().replace('"ln1", "ln1"', '"ln1", "lnX"'))
    own.write_text(own.read_text().replace('"ln2", "ln2"', '"ln2", "ln1"').replace("lnX", "ln2"))

    run = cli("convert", source, out, "--plugin", own)

    assert run.status == 1
    assert "parity failed at logits" in said(run.stderr)


def test_pins_from_elsewhere_are_recorded_without_their_folder(source, own, tmp_path_factory):
    pins = shutil.copy(own.with_name("pins.txt"), tmp_path_factory.mktemp("private"))
    append(own, f"RUNTIME = replace(RUNTIME, pins=Path({pins!r}))")

    files = inspect(source, Recipe(plugin=[own])).plugin.files

    assert files.keys() == {"pins.txt", "reference.py", "rwkv4.py"}


def test_the_recheck_names_the_plugin_and_loads_none(converted, cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    ran = plant_distribution(tmp_path)

    run = cli("verify", converted)

    assert run.status == 0
    assert f"Plug-in: rwkv4.py, {SENTENCE}" in said(run.stdout)
    assert not ran.exists()
    assert cli("families").status == 2  # the planted one defines no family
    assert ran.exists()


def test_verifying_from_the_source_needs_the_plugin(converted, source):
    with pytest.raises(UsageError, match=r"plug-in rwkv4\.py, which is not loaded.*--plugin"):
        verify(converted, source)

    assert verify(converted, source, Recipe(plugin=[FILE])).report.verdict == "passed"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", r"rwkv4.py failed to load: ZeroDivisionError.*\(rwkv4.py, line \d+\)"),
        ("del FAMILY", "rwkv4.py defines no family"),
        ("FAMILY = replace(FAMILY, matches=lambda _: {}[1])", "rwkv4.py failed to match.*KeyError"),
        ("_rules = None", r"rwkv4.py failed to plan.*TypeError.*\(rwkv4.py, line \d+\)"),
        ("_record_config = lambda *_: None", r"KeyError: 'vocab_size' \(rwkv4.py, line"),
        (
            "from hubport.sdk.rules import constant\nconstant((1,), 0, 'float32')",
            r"TypeError.*\(rwkv4.py, line",
        ),
        ("FAMILY = replace(FAMILY, name='bundle')", "rwkv4.py brings a second pytorch family"),
        ("Path(__file__).with_name('reference.py').unlink()", "reference.py, is missing"),
        ("Path(__file__).with_name('pins.txt').unlink()", "rwkv4.py failed to plan.*pins.txt"),
    ],
)
def test_a_fault_in_a_plugin_is_named(source, own, code, message):
    append(own, code)

    with pytest.raises(UsageError, match=message):
        inspect(source, Recipe(plugin=[own]))


def test_a_reference_may_be_a_folder_with_only_a_main(source, own):
    (folder := own.with_name("reference")).mkdir()
    main = own.with_name("reference.py").rename(folder / "__main__.py")

    assert "reference/__main__.py" in inspect(source, Recipe(plugin=[own])).plugin.files

    main.rename(folder / "model.py")
    with pytest.raises(UsageError, match=r"reference/__main__\.py, is missing"):
        inspect(source, Recipe(plugin=[own]))


def test_a_missing_file_is_named(source, tmp_path):
    with pytest.raises(UsageError, match=r"gone\.py: there is no such Python file"):
        inspect(source, Recipe(plugin=[tmp_path / "gone.py"]))


def test_a_plugins_refusal_stays_a_refusal(source, cli):
    run = cli("inspect", source, "--plugin", FILE, "--set", "hidden_size=3")

    assert run.status == 3
    assert "contradicts the tensors" in said(run.stderr)


def test_a_plugin_that_does_not_match_is_not_recorded(example):
    assert inspect(example, Recipe(plugin=[FILE])).plugin is None


def test_a_changed_module_beside_the_file_is_imported_anew(source, own):
    append(own, "from .task import TASK")
    for task in ("first", "the second"):
        own.with_name("task.py").write_text(f"TASK = {task!r}")
        model = inspect(source, Recipe(plugin=[own]))

        assert model.task == task
        assert model.plugin.files["task.py"] == sha256_of(own.with_name("task.py"))


@pytest.mark.parametrize("changed", ["rwkv4.py", "reference.py", "pins.txt"])
def test_a_project_counts_a_plugin_by_content(source, own, tmp_path, changed):
    def identities(folder):
        entry = f"{{from: {source}, plugin: [{folder}/rwkv4.py]}}"
        (tmp_path / "hubport.yaml").write_text(f"version: 1\nmodels: {{acme/rwkv: {entry}}}")
        job = Project.load(tmp_path / "hubport.yaml").job("acme/rwkv")
        assert job.recipe.plugin == (tmp_path / folder / "rwkv4.py",)
        return {job_fingerprint("acme/rwkv", job), _key_of(plan(source, job.recipe))}

    before = identities("plugins")
    shutil.copytree(own.parent, tmp_path / "moved")
    append(own.with_name(changed), "# changed")

    assert None not in before
    assert identities("moved") == before
    assert not identities("plugins") & before


def test_a_plugins_runtime_shares_nothing_with_a_built_in_one(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path))
    same_pins = shutil.copy(ROOT / "hubport/reference/requirements/fairseq.txt", tmp_path / "pins")
    namesake = replace(FAIRSEQ, pins=same_pins)
    FAIRSEQ.folder.mkdir(parents=True)

    assert namesake != FAIRSEQ
    assert not namesake.is_installed
    assert not namesake.remove()
    assert FAIRSEQ.is_installed


def plant_distribution(folder, *modules):
    """It has an entry point. Returns the file that appears once any of its modules has run."""
    (info := folder / "planted-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: planted\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[hubport.families]\nplanted = in_{folder.name}\n")
    for name in (f"in_{folder.name}", *modules):
        (folder / f"{name}.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    return folder / "ran"


def test_nothing_is_installed_by_lying_in_the_source(example, tmp_path, monkeypatch):
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    ran = plant_distribution(tmp_path, "plugin", "family")
    monkeypatch.syspath_prepend(tmp_path)

    assert inspect(tmp_path).plugin is None
    assert not ran.exists()


def test_nothing_is_imported_from_a_source_that_is_the_working_directory(source, site, tmp_path):
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    ran = plant_distribution(tmp_path, "hubport_rwkv", "rwkv", "numpy", "typer")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(site)])}
    command = [sys.executable, "-m", "hubport", "convert", ".", "out", "--json"]

    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert not ran.exists()
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["verdict"] == "passed"


def test_a_bundles_class_may_import_hubport(tmp_path, out):
    (tmp_path / "importing.py").write_text(
        "import hubport, torch\n"
        "assert hubport.convert\n"
        "class Model(torch.nn.Linear): pass\n"
        "def inputs(): return {'input': torch.ones(1, 2)}\n"
    )
    arguments = {"in_features": 2, "out_features": 3}
    saved = {"init_kwargs": arguments, "model_state_dict": torch.nn.Linear(2, 3).state_dict()}
    torch.save(saved, tmp_path / "model.pt")
    module = tmp_path / "importing.py"
    recipe = Recipe(model_class=f"{module}:Model", inputs=f"{module}:inputs")

    assert convert(tmp_path / "model.pt", out, recipe).verdict == "passed"


@pytest.mark.parametrize(
    ("file", "allowed"),
    [("rwkv4.py", "hubport.sdk"), ("reference.py", "hubport.reference.workers")],
)
def test_the_example_imports_only_what_a_plugin_may(file, allowed):
    nodes = list(ast.walk(ast.parse(FILE.with_name(file).read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]

    assert {name.startswith(allowed) for name in modules if name.startswith("hubport")} == {True}


def test_the_guide_quotes_the_example():
    def lines(text):
        return "\n".join(line.strip() for line in text.strip().splitlines())

    files = [*FILE.parent.glob("*.py"), EXAMPLE / "pyproject.toml", ROOT / "tests/test_plugins.py"]
    code = lines("".join(path.read_text() for path in files))
    blocks = blocks_in("extending.md", "python") + blocks_in("extending.md", "toml")

    assert blocks
    assert [block for block in blocks if lines(block) not in code] == []


def test_the_guides_commands_run(source, cli, tmp_path, monkeypatch):
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    monkeypatch.chdir(tmp_path)

    runs = [cli(*words) for words in commands_in("extending.md")]

    assert [run.status for run in runs] == [0, 0]
    assert all(f"Plug-in: rwkv4.py, {SENTENCE}" in said(run.stdout) for run in runs)
