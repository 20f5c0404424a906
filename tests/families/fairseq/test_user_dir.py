"""`--user-dir`: a fairseq plug-in, which only the reference imports."""

import shutil
import sys

import pytest
import torch

from hubport import ParityError, Recipe, SourceError, UsageError, convert, inspect, verify
from hubport.hashing import sha256_of
from hubport.pipeline.planning import plan
from hubport.pipeline.releasing import job_fingerprint
from hubport.pipeline.workspace import _key_of
from hubport.project import Project
from hubport.reference.workers.torch_loading import load_restricted, plain

MODEL = """
from dataclasses import dataclass
from fairseq.models import register_model
from fairseq.models.roberta import RobertaModel

@dataclass
class Inner:
    size: int = 1

@dataclass
class Outer:
    inner: Inner = Inner()  # as fairseq writes its configs, and as Python 3.11 forbids

@register_model("labbert")
class LabBert(RobertaModel):
    pass
"""
ARCHITECTURE = """
from fairseq.models import register_model_architecture
from fairseq.models.roberta import base_architecture
from .models import labbert

register_model_architecture("labbert", "labbert_small")(base_architecture)
"""
TASK = """
from fairseq.tasks import register_task
from fairseq.tasks.masked_lm import MaskedLMTask

@register_task("lab_lm")
class LabTask(MaskedLMTask):
    def build_model(self, args):
        model = super().build_model(args)
        model.encoder.sentence_encoder.embed_scale = {scale}
        return model
"""
SPEECH = """
from dataclasses import dataclass
from fairseq.models import register_model
from fairseq.models.wav2vec import Wav2Vec2Config, Wav2Vec2Model

@dataclass
class LabConfig(Wav2Vec2Config):
    flavour: str = "unset"

@register_model("lab2vec", dataclass=LabConfig)
class Lab2Vec(Wav2Vec2Model):
    def __init__(self, config):
        assert config.flavour == "plain"
        super().__init__(config)
"""


def write(folder, files):
    for name, code in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    return folder


@pytest.fixture
def source(roberta, tmp_path):
    source = shutil.copytree(roberta / "xlmr", tmp_path / "source")
    state = torch.load(source / "model.pt", weights_only=False)
    vars(state["cfg"]["model"]).update(_name="labbert_small", arch="labbert_small", task="lab_lm")
    state["cfg"]["task"]["_name"] = "lab_lm"
    torch.save({key: state[key] for key in ("cfg", "model")}, source / "model.pt")
    return source


@pytest.fixture
def plugin(tmp_path):
    files = {
        "__init__.py": ARCHITECTURE,
        "models/labbert.py": MODEL,
        "tasks/lab_lm.py": TASK.format(scale=1.0),
    }
    return write(tmp_path / "labbert", files)


def test_a_plug_ins_model_and_task_are_proved(source, plugin, out, tmp_path):
    hashes = {path.relative_to(plugin).as_posix(): sha256_of(path) for path in plugin.rglob("*.py")}

    manifest = convert(source, out, Recipe(user_dir=plugin))

    card = (out / "README.md").read_text()
    assert manifest.verdict == "passed"
    assert (manifest.model.user_dir.name, manifest.model.user_dir.files) == ("labbert", hashes)
    assert all(digest in card for digest in hashes.values())
    assert str(tmp_path) not in card + (out / "hubport.json").read_text()
    assert "labbert" not in sys.modules
    assert not list(plugin.rglob("*.pyc"))
    shutil.rmtree(plugin)
    assert verify(out).report.verdict == "passed"
    with pytest.raises(UsageError, match=r"needs the plug-in labbert.*--user-dir"):
        verify(out, source)


def test_a_task_that_builds_another_model_fails(source, plugin, out):
    write(plugin, {"tasks/lab_lm.py": TASK.format(scale=2.0)})

    with pytest.raises(ParityError):
        convert(source, out, Recipe(user_dir=plugin))


def test_a_plug_ins_speech_model_is_proved(forged, out, tmp_path):
    source = shutil.copytree(forged("fairseq_wav2vec2") / "base", tmp_path / "source")
    state = load_restricted(forged("fairseq_wav2vec2") / "base/model.pt")
    config = plain(state["cfg"])
    config["model"].update(_name="lab2vec", flavour="plain")
    torch.save({"cfg": config, "model": state["model"]}, source / "model.pt")
    plugin = write(tmp_path / "lab", {"models/lab2vec.py": SPEECH})

    assert convert(source, out, Recipe(user_dir=plugin)).verdict == "passed"


def test_a_failed_import_is_named(source, plugin, out):
    write(plugin, {"tasks/lab_lm.py": "\nimport lab_tools"})

    with pytest.raises(
        SourceError, match=r"labbert failed to import: .*'lab_tools' \(tasks/lab_lm.py, line 2\)"
    ):
        convert(source, out, Recipe(user_dir=plugin))


@pytest.mark.parametrize(
    ("folder", "error"),
    [
        ("absent", "no such folder"),
        ("source", "no fairseq plug-in"),
        (".", r"try --user-dir \S+labbert"),
    ],
)
@pytest.mark.usefixtures("plugin")
def test_a_folder_that_is_no_plug_in_is_refused(source, tmp_path, folder, error):
    with pytest.raises(UsageError, match=error):
        inspect(source, Recipe(user_dir=tmp_path / folder))


def test_a_plug_in_counts_by_its_content(source, plugin, tmp_path):
    def fingerprint(folder):
        entry = f"{{from: source, user-dir: {folder}}}"
        (tmp_path / "hubport.yaml").write_text(f"version: 1\nmodels: {{acme/lab: {entry}}}")
        return job_fingerprint("acme/lab", Project.load(tmp_path / "hubport.yaml").job("acme/lab"))

    before = fingerprint("labbert")
    shutil.copytree(plugin, tmp_path / "moved/labbert")
    write(plugin, {"tasks/lab_lm.py": TASK.format(scale=2.0)})

    assert fingerprint("moved/labbert") == before != fingerprint("labbert")
    assert _key_of(plan(source, Recipe(user_dir=plugin))) is None
