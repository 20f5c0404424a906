"""Edits against the real originals: right ones pass, wrong ones fail, and told ones are listed."""

import json
import re
import shlex
import shutil

import h5py
import pytest
import torch
from transformers import BertConfig, BertModel

from hubport import ParityError, Recipe, SourceError, UsageError, convert, inspect, verify
from hubport.pipeline.releasing import job_fingerprint
from hubport.project import Project
from tests.families.pytorch.bundle_model import Sampler
from tests.families.pytorch.test_bundle import KWARGS, PROVED
from tests.tampering import editing_weights

TOLD = "which part each renamed or rearranged tensor plays: the original was told"
DOES_WITHOUT = "that the model does without the tensors that the user dropped"
ATTENTION = "bert/encoder/layer_*/attention/self"
LAYERS = "encoder.sentence_encoder.layers"
UNFUSE = f"""
operations:
  - split: {ATTENTION}/qkv
    into: [{ATTENTION}/query, {ATTENTION}/key, {ATTENTION}/value]
    axis: -1
drop: cls/seq_relationship
set: {{hidden_dropout_prob: 0.25}}
"""


def swap(one, other):
    return {one: other, other: one}


def converted(source, out, **options):
    convert(source, out, Recipe(**options))
    return json.loads((out / "hubport.json").read_bytes())


def resaved(source, folder, change):
    shutil.copytree(source, folder)
    saved = torch.load(folder / "model.pt", weights_only=False)
    torch.save(saved | {"model": change(saved["model"])}, folder / "model.pt")
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bert", {"rename": swap(f"{ATTENTION}/query", f"{ATTENTION}/key")}),
        ("bert", {"rename": swap("bert/encoder/layer_0", "bert/encoder/layer_1")}),
        ("gpt2", {"rename": swap("model/h0", "model/h1")}),
        ("bert", {"drop": ["bert/encoder/layer_1"], "set": {"num_hidden_layers": 1}}),
    ],
)
def test_a_wrong_edit_fails_against_the_graph(tf1_checkpoint, out, name, options):
    with pytest.raises(ParityError, match=r"failed at layer|fewer layers"):
        converted(tf1_checkpoint(name), out, **options)


def test_names_that_the_graph_contradicts_do_not_fall_back_to_a_forward_pass(tf1_checkpoint, out):
    renames = swap(f"{ATTENTION}/query", "bert/encoder/layer_*/attention/output/dense")

    with pytest.raises(SourceError, match="does not bear out the new names"):
        converted(tf1_checkpoint("bert"), out, rename=renames)


def test_a_mapping_file_is_proved_by_the_graph_and_recorded(forged, tmp_path, out):
    source = forged("tf1_fused") / "fused"
    (mapping := tmp_path / "lab.yaml").write_text(UNFUSE)

    manifest = converted(source, out, mapping=mapping)
    mapping.unlink()

    assert manifest["parity"]["reference"].startswith("the checkpoint's own graph")
    assert TOLD not in manifest["model"]["unproved"]
    assert manifest["model"]["dropped"][0]["because"] == "dropped by the user"
    assert manifest["model"]["config"]["hidden_dropout_prob"] == {"value": 0.25, "origin": "user"}
    assert "lab.yaml" in manifest["sources"]
    assert str(tmp_path) not in json.dumps(manifest)
    assert f"`split {ATTENTION}/qkv into " in (out / "README.md").read_text()
    assert verify(out, source).report.verdict == "passed"


def test_without_a_graph_the_edits_are_unproved(forged, tmp_path, out):
    source = tmp_path / "source"
    shutil.copytree(forged("tf1_fused") / "fused", source, ignore=shutil.ignore_patterns("*.meta"))
    (mapping := tmp_path / "lab.yaml").write_text(UNFUSE)

    assert {TOLD, DOES_WITHOUT} <= set(converted(source, out, mapping=mapping)["model"]["unproved"])


@pytest.mark.parametrize(
    "options",
    [
        {"rename": swap(f"{LAYERS}.*.self_attn.q_proj", f"{LAYERS}.*.self_attn.k_proj")},
        {"drop": ["*.layernorm_embedding"]},
    ],
)
def test_a_wrong_edit_fails_against_fairseq(roberta, out, options):
    source = roberta / ("pre-norm-embedding-norm" if "drop" in options else "xlmr")

    with pytest.raises(ParityError):
        converted(source, out, **options)


@pytest.fixture
def labs_roberta(roberta, tmp_path):
    """Its layers count from 1, its norms have another name, and it has a tensor more."""

    def change(state):
        def theirs(name):
            name = re.sub(r"(?<=layers\.)\d", lambda number: str(int(number[0]) + 1), name)
            return name.replace("final_layer_norm", "finl_layer_norm")

        return {theirs(name): each for name, each in state.items()} | {"probe.w": torch.ones(2)}

    return resaved(roberta / "xlmr", tmp_path / "source", change)


def test_fairseq_takes_only_the_edits_that_it_needs(labs_roberta, tmp_path):
    renames = {f"{LAYERS}.{n + 1}": f"{LAYERS}.{n}" for n in (0, 1)}
    renames |= {f"{old}.finl_layer_norm": f"{new}.final_layer_norm" for old, new in renames.items()}

    manifest = converted(labs_roberta, tmp_path / "out", rename=renames, drop=["probe"])

    assert {TOLD, DOES_WITHOUT} <= set(manifest["model"]["unproved"])


def test_a_needed_rename_does_not_excuse_a_wrong_one(roberta, tmp_path, out):
    def change(state):
        return {name.replace(".fc2.", ".down."): each for name, each in state.items()}

    source = resaved(roberta / "xlmr", tmp_path / "source", change)
    wrong = swap(f"{LAYERS}.*.self_attn.q_proj", f"{LAYERS}.*.self_attn.k_proj")

    with pytest.raises(ParityError):
        converted(source, out, rename={f"{LAYERS}.*.down": f"{LAYERS}.*.fc2", **wrong})


def test_the_flags_of_a_refusal_can_be_pasted(cli, roberta, tmp_path):
    def change(state):
        misspelt = {name.replace("final_layer", "finl_layer"): t for name, t in state.items()}
        return misspelt | {"probe.w": torch.ones(2)}

    flags, source = [], resaved(roberta / "xlmr", tmp_path / "source", change)
    for flag in ("--rename", "--drop"):
        refusal = cli("inspect", source, *flags).stderr
        flags += shlex.split(re.search(rf"{flag}\s+[^\s;)]+", refusal)[0])

    run = cli("inspect", source, *flags)

    assert run.status == 0
    assert re.search(r"Edit +drop probe", run.stdout)


def test_a_setting_that_a_family_refuses_has_its_line(example, tmp_path):
    (mapping := tmp_path / "lab.yaml").write_text("set:\n  layer_norm_eps: small")

    with pytest.raises(UsageError, match=r"lab\.yaml, line 2: --set layer_norm_eps"):
        inspect(example, Recipe(mapping=mapping))


def test_a_mapping_file_counts_by_its_content(example, tmp_path):
    def fingerprint(name, text):
        (tmp_path / name).write_text(text)
        job = Project().job("org/model", str(example), Recipe(mapping=tmp_path / name))
        return job_fingerprint("org/model", job)

    first = fingerprint("a.yaml", "drop: x")

    assert fingerprint("b.yaml", "drop: x") == first != fingerprint("a.yaml", "drop: y")


def test_a_mapping_counts_without_a_file_too(example):
    jobs = (Project().job("org/model", str(example), Recipe(mapping={"drop": x})) for x in "xy")

    assert len({job_fingerprint("org/model", job) for job in jobs}) == 2


def test_a_renamed_classification_head_is_loaded_by_its_new_name(roberta, tmp_path, out):
    def change(state):
        return {name.replace("classification_heads", "tasks"): t for name, t in state.items()}

    source = resaved(roberta / "classifier", tmp_path / "source", change)

    manifest = converted(source, out, rename={"tasks": "classification_heads"})

    assert TOLD in manifest["model"]["unproved"]


def test_a_transformers_folder_is_loaded_by_its_new_names(tmp_path, out):
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "vocab_size": 30}
    BertModel(BertConfig(**sizes, num_hidden_layers=1)).save_pretrained(source := tmp_path / "in")
    with editing_weights(source) as tensors:
        tensors["table"] = tensors.pop("embeddings.word_embeddings.weight").T.contiguous()
    words = "embeddings.word_embeddings.weight"
    mapping = {"rename": {"table": words}, "operations": [{"transpose": words}]}

    assert TOLD in converted(source, out, mapping=mapping)["model"]["unproved"]


def test_a_bundle_follows_its_class_to_new_names(tmp_path, out):
    state = Sampler(**KWARGS).state_dict()
    old = {name.replace("project.", "output."): each for name, each in state.items()}
    saved = {"init_kwargs": KWARGS, "model_state_dict": old | {"gone": torch.ones(1)}}
    torch.save(saved, source := tmp_path / "model.pt")
    options = PROVED.model_dump(exclude_defaults=True)

    manifest = converted(source, out, rename={"output": "project"}, drop=["gone"], **options)

    assert {TOLD, DOES_WITHOUT} <= set(manifest["model"]["unproved"])


def test_keras_loads_an_h5_file_by_its_new_names(forged, tmp_path, out):
    source = shutil.copytree(forged("keras_dozen") / "bert", tmp_path / "source")
    with h5py.File(source / "tf_model.h5", "r+") as file:
        names = list(file["bert"].attrs["weight_names"])
        old = next(name for name in names if name.endswith("query/kernel:0"))
        file["bert"].move(old, new := old.replace("kernel", "w"))
        file["bert"].attrs["weight_names"] = [new if name == old else name for name in names]

    assert TOLD in converted(source, out, rename={"**/w": "**/kernel"})["model"]["unproved"]


def test_a_swap_fails_against_a_keras_forward_pass(forged, out):
    renames = swap("**/self_attention/query", "**/self_attention/key")

    with pytest.raises(ParityError):
        converted(forged("tensorflow_objects") / "garden-names", out, rename=renames)
