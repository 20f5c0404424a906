"""The TF1 reference against real conversions: every kind passes, and known faults do not."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from hubport import Recipe, SourceError, convert, verify
from hubport.parity.target import Target
from hubport.reference.workers.recording import Recording
from hubport.registry import plan_conversion
from hubport.targets.transformers.comparison import compare
from tests.conftest import ROOT
from tests.tampering import editing_json, editing_weights, run_snippet

pytestmark = pytest.mark.xdist_group("tf1")

GENERATOR = {"part": "generator"}
PRETRAINING = ["prediction logits", "seq relationship logits"]
KINDS = {  # name: the forged folder, options, and the outputs beside the hidden states
    "bert": ("bert", {}, PRETRAINING),
    "erf": ("bert-erf", {}, PRETRAINING),
    "loop": ("bert-loop", {}, PRETRAINING),
    "ids only": ("bert", {"tokenizer": ["none"]}, PRETRAINING),
    "classifier": ("bert-classifier", {}, ["logits"]),
    "squad": ("bert-squad", {}, ["start logits", "end logits"]),
    "token classifier": ("bert-token-classifier", {}, ["logits"]),
    "bare": ("bert-bare", {}, ["pooler output"]),
    "sharded": ("bert-sharded", {}, ["pooler output"]),
    "scoped": ("bert-scoped", {}, ["logits"]),
    "partitioned": ("bert-partitioned", {}, ["pooler output"]),
    "switchable dropout": ("bert-switchable-dropout", {}, ["logits"]),
    "albert": ("albert", {}, ["prediction logits", "sop logits"]),
    "albert classifier": ("albert-classifier", {}, ["logits"]),
    "discriminator": ("electra", {}, ["logits"]),
    "generator": ("electra", GENERATOR, ["logits"]),
    "electra classifier": ("electra-tasks", {"part": "mnli"}, ["logits"]),
    "electra tagger": ("electra-tasks", {"part": "chunk"}, ["logits"]),
    "electra squad": ("electra-tasks", {"part": "squad"}, ["start logits", "end logits"]),
    "convbert": ("convbert", {}, []),
    "convbert generator": ("convbert", GENERATOR, ["logits"]),
    "ungrouped": ("convbert-ungrouped", GENERATOR, ["logits"]),
    "gpt2": ("gpt2", {}, ["logits"]),
    "gpt2 ids only": ("gpt2", {"tokenizer": ["none"]}, ["logits"]),
}
ODD_KINDS = {
    "renamed": ("bert-renamed", {}),
    "unscoped": ("bert-unscoped", {}),
    "half": ("bert-half", {}),
    "no meta": ("bert-no-meta", {}),
    "printing": ("bert-printing", {}),
    "unused head": ("bert-unused-head", {"task": "text-classification"}),
}


@dataclass
class Case:
    folder: Path
    target: Target
    recordings: Path

    def judge(self, reference="graph", folder=None):
        recording = Recording.load(self.recordings / reference)
        return compare(folder or self.folder, self.target, lambda: recording)


def request_of(conversion):
    return {**conversion.reference.request, "worker": conversion.reference.worker}


def record_all(folders):
    command = [sys.executable, "-m", "forge.tf1_recordings", *folders]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-4000:]
    assert "the graph has run" not in run.stderr


@pytest.fixture(scope="module")
def cases(tf1_checkpoint, tmp_path_factory):
    """Every kind, converted, and recorded with its graph and without by a single TensorFlow."""
    cases, folders = {}, []

    def ask(folder, request):
        folders.append(folder)
        folder.mkdir()
        (folder / "request.json").write_text(json.dumps(request, default=str))

    for name, (source, options, *_) in (KINDS | ODD_KINDS).items():
        work, recipe = tmp_path_factory.mktemp("tf1"), Recipe(verify=False, **options)
        convert(tf1_checkpoint(source), work / "out", recipe)
        conversion = plan_conversion(tf1_checkpoint(source), recipe)
        cases[name] = Case(work / "out", conversion.target, work)
        ask(work / "graph", request := request_of(conversion))
        ask(work / "forward", request | {"meta": None})
        if name == "scoped":  # the same variables and values, in a graph that uses them otherwise
            other = tf1_checkpoint("bert-mean-pooled") / "model.ckpt"
            scopes = {"tower": "bert", "head_scope": "classifier"}
            ask(work / "mean", request | scopes | {"prefix": other, "meta": f"{other}.meta"})
    record_all(folders)
    return cases


def head_checks(report):
    return [check.name for check in report.checks if check.name.endswith(("logits", "output"))]


@pytest.mark.parametrize("kind", KINDS)
def test_a_conversion_passes_against_its_own_graph(cases, kind):
    report = cases[kind].judge()

    assert report.first_failure is None
    assert report.reference.startswith("the checkpoint's own graph")
    assert "lacks" not in report.reference
    assert "layer 2" in [check.name for check in report.checks]
    assert head_checks(report) == KINDS[kind][2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_conversion_passes_against_the_forward_pass(cases, kind):
    report = cases[kind].judge("forward")

    assert report.first_failure is None
    assert "a weaker reference" in report.reference
    assert head_checks(report) == KINDS[kind][2]


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("bert", "Google's BERT code for the positions past that graph's 40"),
        ("renamed", "weaker reference than the checkpoint's own graph (its graph holds no forward"),
        ("unscoped", "Google's BERT code in TensorFlow"),
        ("half", "Google's BERT code in TensorFlow"),
        ("no meta", "(none was saved)"),
        ("printing", "the graph needs Print"),
        ("unused head", "Google's BERT code for logits, which that graph lacks"),
    ],
)
def test_the_report_says_what_stood_in_for_the_graph(cases, kind, said):
    report = cases[kind].judge()

    assert report.verdict == "passed"
    assert said in report.reference


@pytest.mark.parametrize(
    ("kind", "printed"),
    [
        ("ids only", "prediction_logits"),
        ("classifier", "'label'"),
        ("token classifier", "'entity'"),
        ("squad", "'"),
        ("bare", "pooler_output"),
        ("generator", "'token_str'"),
        ("convbert", "last_hidden_state"),
    ],
)
def test_the_example_on_the_card_runs(cases, kind, printed):
    folder = cases[kind].folder

    assert printed in run_snippet((folder / "README.md").read_text(), folder)


def test_a_missing_data_shard_is_refused(tf1_checkpoint, tmp_path, out):
    source = shutil.copytree(tf1_checkpoint("bert-sharded"), tmp_path / "source")
    (source / "model.ckpt.data-00001-of-00002").unlink()

    with pytest.raises(SourceError, match="data-00001-of-00002"):
        convert(source, out)


def test_shared_layers_are_compared_each_time_they_run(cases):
    names = [check.name for check in cases["albert classifier"].judge().checks]

    assert names[names.index("logits") - 1] == "layer 8"  # four turns through groups of two


def test_short_texts_are_recorded_without_the_padding_of_a_fixed_graph(cases):
    short, at_graphs_length, _ = Recording.load(cases["bert"].recordings / "graph").batches
    lengths = short.inputs["attention_mask"].sum(axis=1)
    states = short.outputs["hidden_states.2"]

    assert lengths.min() < lengths.max() == states.shape[1]
    assert states.shape[1] < at_graphs_length.outputs["hidden_states.2"].shape[1]
    assert len(states.rows) == lengths.sum()


def test_a_head_is_judged_by_what_its_graph_feeds_it(cases):
    assert cases["scoped"].judge("mean").first_failure.name == "logits"


def changing(**values):
    def change(folder):
        with editing_json(folder / "config.json") as config:
            config.update(values)

    return change


def editing(name, edit):
    def change(folder):
        with editing_weights(folder) as tensors:
            tensors[name] = edit(tensors[name]).contiguous()

    return change


def transposing(name):
    return editing(name, lambda tensor: tensor.T)


def without_row(number):
    def edit(tensor):
        tensor[number] = 0
        return tensor

    return edit


@pytest.mark.parametrize("reference", ["graph", "forward"])
@pytest.mark.parametrize(
    ("kind", "plant", "first_failure"),
    [
        ("bert", transposing("bert.encoder.layer.1.attention.self.value.weight"), "layer 2"),
        ("bert", transposing("cls.predictions.transform.dense.weight"), "prediction logits"),
        ("bert", changing(hidden_act="gelu"), "layer 1"),
        ("erf", changing(hidden_act="gelu_new"), "layer 1"),
        ("bert", changing(num_attention_heads=2), "layer 1"),
        ("bert", changing(layer_norm_eps=1e-5), "embeddings"),
        (
            "bert",
            editing("bert.embeddings.position_embeddings.weight", without_row(-1)),
            "embeddings",
        ),
        ("bare", transposing("pooler.dense.weight"), "pooler output"),
        ("squad", editing("qa_outputs.weight", lambda rows: rows.flip(0)), "start logits"),
        ("electra squad", editing("qa_outputs.bias", lambda ends: ends.flip(0)), "start logits"),
        ("albert", changing(num_hidden_layers=2), "outputs"),
        ("discriminator", transposing("discriminator_predictions.dense.weight"), "logits"),
        ("generator", changing(num_attention_heads=2), "layer 1"),
        ("gpt2", transposing("transformer.h.0.attn.c_proj.weight"), "layer 1"),
    ],
)
def test_a_fault_fails(cases, out, reference, kind, plant, first_failure):
    plant(shutil.copytree(cases[kind].folder, out))

    assert cases[kind].judge(reference, out).first_failure.name == first_failure


def generating(**values):
    return lambda folder: (folder / "generation_config.json").write_text(json.dumps(values))


@pytest.mark.parametrize(
    ("kind", "plant", "failure"),
    [
        ("bare", editing("embeddings.word_embeddings.weight", without_row(5)), "embedding tables"),
        (
            "partitioned",
            editing("embeddings.word_embeddings.weight", without_row(1)),
            "embedding tables",
        ),
        ("bare", changing(pad_token_id=1), "config"),
        ("convbert generator", changing(num_attention_heads=3), "config"),
        ("albert", changing(eos_token_id=0), "config"),
        ("classifier", changing(problem_type="multi_label_classification"), "labels"),
        ("gpt2", changing(bos_token_id=0), "config"),
        ("gpt2", generating(), "generation config"),
        (
            "gpt2",
            generating(max_new_tokens=2, bos_token_id=319, eos_token_id=319, pad_token_id=319),
            "greedy search",
        ),
    ],
)
def test_a_fault_that_the_outputs_hide_fails(cases, out, kind, plant, failure):
    plant(shutil.copytree(cases[kind].folder, out))
    checks = cases[kind].judge(folder=out).checks

    assert failure in [check.name for check in checks if not check.passed]


@pytest.mark.parametrize(
    ("kind", "reference", "taken"),
    [
        ("bert", "graph", set()),  # the positions past its length take their settings from it
        ("albert", "graph", set()),
        ("generator", "graph", set()),
        ("gpt2", "graph", set()),
        ("classifier", "graph", set()),
        ("unused head", "graph", {"task", "problem_type"}),
        ("bert", "forward", {"hidden_act", "layer_norm_eps"}),
        ("albert", "forward", {"hidden_act", "layer_norm_eps"}),
        ("token classifier", "forward", {"hidden_act", "layer_norm_eps", "task"}),
        ("discriminator", "forward", {"hidden_act", "layer_norm_eps", "num_attention_heads"}),
        ("partitioned", "forward", {"hidden_act", "layer_norm_eps", "dealt_among"}),
        ("gpt2", "forward", {"activation_function", "layer_norm_epsilon"}),
    ],
)
def test_a_hint_is_taken_only_where_the_checkpoint_is_silent(cases, kind, reference, taken):
    disclosed = Recording.load(cases[kind].recordings / reference).disclosures

    assert set(disclosed.taken) - {"do_lower_case"} == taken


@pytest.mark.parametrize(
    ("kind", "reference", "patch"),
    [
        ("bert", "graph", "dropout is removed"),
        ("bert", "forward", "layer norm are stand-ins"),
        ("albert", "forward", "is reimplemented"),
    ],
)
def test_patches_to_the_original_are_named(cases, kind, reference, patch):
    assert patch in " ".join(Recording.load(cases[kind].recordings / reference).disclosures.patches)


def test_the_wrong_casing_fails(cases, out):
    shutil.copytree(cases["erf"].folder, out)
    with editing_json(out / "tokenizer_config.json") as config:
        config["do_lower_case"] = True
    with editing_json(out / "tokenizer.json") as tokenizer:
        tokenizer["normalizer"] = {"type": "Lowercase"}

    assert cases["erf"].judge(folder=out).first_failure.name == "token ids"


def test_convert_rounds_the_originals_weights_alike(tf1_checkpoint, out):
    report = convert(tf1_checkpoint("bert"), out, Recipe(dtype="bfloat16")).parity

    assert report.verdict == "passed"
    assert report.rounding_drift > 1e-3


def test_verify_fails_a_spoilt_folder(tf1_checkpoint, cases, out):
    changing(hidden_act="gelu_new")(shutil.copytree(cases["discriminator"].folder, out))

    assert verify(out, tf1_checkpoint("electra")).report.first_failure.name == "layer 1"
