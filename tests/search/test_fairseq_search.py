import json
import random
import shutil
import string
from pathlib import Path

import pytest
import torch

from hubport import ParityError, Recipe, SourceError, convert, inspect

SEED = 7
ALIAS = """
from fairseq.models import register_model_architecture
from fairseq.models.roberta import base_architecture

register_model_architecture("roberta", "lab_small")(base_architecture)
"""


def resaved(source, folder, rename=str, file="model.pt"):
    """Under an architecture that fairseq does not define."""
    shutil.copytree(source, folder)
    state = torch.load(folder / file, weights_only=False)
    options = state["cfg"]["model"]
    (options if isinstance(options, dict) else vars(options)).update(_name="lab_small")
    state["model"] = {new: t for old, t in state["model"].items() if (new := rename(old))}
    torch.save(state, folder / file)
    return folder


@pytest.fixture(scope="module")
def lab(roberta, tmp_path_factory):
    """A checkpoint whose every module has a random name, its plug-in, and those names."""
    folder, draw = tmp_path_factory.mktemp("lab"), random.Random(SEED)
    usual = torch.load(roberta / "xlmr/model.pt", weights_only=False)["model"]
    modules = {part for name in usual for part in name.split(".")[:-1] if not part.isdigit()}
    names = {old: "".join(draw.choices(string.ascii_lowercase, k=7)) for old in sorted(modules)}

    def rename(name):
        if name.endswith((".weight", ".bias")):
            return ".".join(names.get(part, part) for part in name.split("."))
        return None

    (plugin := folder / "lab_plugin").mkdir()
    shutil.copy(Path(__file__).with_name("renamed_plugin.py"), plugin / "__init__.py")
    (plugin / "names.json").write_text(json.dumps(names))
    return resaved(roberta / "xlmr", folder / "source", rename), plugin, names


def test_random_names_give_the_same_tensors_and_pass(lab, roberta, out, tmp_path):
    source, plugin, _ = lab
    manifest = convert(source, out, Recipe(as_family="roberta", user_dir=plugin))
    convert(roberta / "xlmr", tmp_path / "usual", Recipe(verify=False))

    assert manifest.verdict == "passed"
    weights = "model.safetensors"
    assert (out / weights).read_bytes() == (tmp_path / "usual" / weights).read_bytes()
    assert not any("in its place" in doubt for doubt in manifest.model.unproved)


def test_a_wrong_match_fails_parity(lab, out):
    source, plugin, names = lab
    layer = "encoder.sentence_encoder.layers.1.self_attn"
    swapped = {
        ".".join(names.get(part, part) for part in f"{layer}.{old}".split(".")): f"{layer}.{new}"
        for old, new in (("q_proj", "k_proj"), ("k_proj", "q_proj"))
    }
    with pytest.raises(ParityError, match="at layer 2"):
        convert(source, out, Recipe(as_family="roberta", user_dir=plugin, rename=swapped))


def test_without_the_class_the_doubts_are_listed(lab):
    source, _, names = lab
    with pytest.raises(SourceError, match=r"try --as roberta; --user-dir"):
        inspect(source)
    with pytest.raises(SourceError, match=r"(?s)which is query or key.*--user-dir") as refusal:
        inspect(source, Recipe(as_family="roberta"))
    assert names["k_proj"] in refusal.value.message


@pytest.mark.parametrize("name", ["pre-norm", "sinusoids"])
def test_the_trace_of_fairseqs_own_modules(roberta, tmp_path, tensors_of, name):
    """The plug-in only stores its tensors under other names, and keeps fairseq's leftovers."""
    stored_as = """
from fairseq.models.roberta import RobertaModel

own = RobertaModel.state_dict
RobertaModel.state_dict = lambda *a, **k: {
    n.replace("_proj.", "x.").replace(".layers.", ".blocks.").replace("embed_", "e"): t
    for n, t in own(*a, **k).items()
}
"""
    (plugin := tmp_path / "lab_plugin").mkdir()
    (plugin / "__init__.py").write_text(ALIAS + stored_as)

    def rename(name):
        return name.replace("_proj.", "x.").replace(".layers.", ".blocks.").replace("embed_", "e")

    source = resaved(roberta / name, tmp_path / "source", rename)
    assert tensors_of(source, as_family="roberta", user_dir=plugin) == tensors_of(roberta / name)


def test_an_unknown_architecture_is_built_as_the_familys_and_says_so(roberta, tmp_path, out):
    def rename(name):
        return name.replace("q_proj", "query").replace("fc1.", "widen.")

    source = resaved(roberta / "xlmr", tmp_path / "source", rename)
    with pytest.raises(SourceError, match="try --as roberta"):
        inspect(source)
    manifest = convert(source, out, Recipe(as_family="roberta"))

    assert manifest.verdict == "passed"
    doubt = next(each for each in manifest.model.unproved if "lab_small" in each)
    assert "computes as fairseq's roberta does" in doubt
    assert any("renamed" in each for each in manifest.model.unproved if each != doubt)


def test_a_family_without_a_layout_matches_by_unique_shape(forged, tmp_path, tensors_of):
    usual, file = forged("fairseq_translation") / "marian", "checkpoint_best.pt"
    last = "decoder.layers.1"
    source = resaved(usual, tmp_path / "a", lambda n: n.replace(f"{last}.fc1", f"{last}.up"), file)
    assert tensors_of(source, as_family="translation") == tensors_of(usual)

    def rename(name):
        return name.replace("1.self_attn.q_", "1.self_attn.a_").replace(
            "1.self_attn.k_", "1.self_attn.b_"
        )

    with pytest.raises(SourceError, match=r"cannot tell.*\n.*q_proj.*a_proj"):
        tensors_of(resaved(usual, tmp_path / "b", rename, file), as_family="translation")


def test_a_language_model_under_another_architecture(forged, tmp_path, tensors_of):
    usual = forged("fairseq_language_model") / "opt"
    source = resaved(usual, tmp_path / "source", file="checkpoint_best.pt")
    with pytest.raises(SourceError, match="try --as language_model"):
        inspect(source)
    assert tensors_of(source, as_family="language_model") == tensors_of(usual)


@pytest.mark.parametrize("name", ["lstm", "convolutional"])
def test_what_is_no_transformer_has_no_nearest_family(forged, name):
    with pytest.raises(SourceError) as refusal:
        inspect(forged("fairseq_translation") / name)
    assert "--as" not in str(refusal.value)
