"""TF1 SavedModels, heads that only a graph tells apart, and what the user says against either."""

import json
import shutil

import pytest

from hubport import Recipe, SourceError, convert, inspect
from hubport.reference.workers.recording import Recording
from hubport.registry import plan_conversion
from tests.reference.test_tf1_research import Case, changing, record_all, request_of
from tests.tampering import editing_json

pytestmark = pytest.mark.xdist_group("tf1 exports")

EXPORT = "export/1580000000"
CLASSIFYING = {"task": "text-classification"}
RELU = {"set": {"hidden_act": "relu"}}
KINDS = {  # name: the forged folder, options, whether its graph stays, and additions to its config
    "serving": ("serving", {}, True, {}),
    "as text": ("serving-as-text", CLASSIFYING | {"set": {"hidden_act": "gelu"}}, True, {}),
    "impure": ("serving-impure", {}, True, {}),
    "spans": ("spans", {}, True, {}),
    "two-tags": ("two-tags", {}, True, {}),
    "two-logits": ("two-logits", {"task": "question-answering"}, True, {}),
    "multi-label": ("multi-label", {}, True, {}),
    "regression": ("regression", {}, True, {}),
    "stated": ("regression", {}, True, {"do_lower_case": True, "hidden_dropout_prob": 0.3}),
    "recased": ("regression", {"set": {"do_lower_case": False}}, True, {"do_lower_case": True}),
    "relu on an impure graph": ("serving-impure", RELU, True, {"hidden_act": None}),
    "relu on a file's gelu": ("multi-label", CLASSIFYING | RELU, False, {}),
    "heads on a file's": (
        "regression",
        CLASSIFYING | {"set": {"num_attention_heads": 2}},
        False,
        {},
    ),
}


@pytest.fixture(scope="module")
def exports(forged):
    return forged("tf1_exports")


@pytest.fixture(scope="module")
def cases(exports, tmp_path_factory):
    cases = {}
    for name, (source, options, has_graph, stated) in KINDS.items():
        work, recipe = tmp_path_factory.mktemp("export"), Recipe(verify=False, **options)
        left_out = None if has_graph else shutil.ignore_patterns("*.meta")
        source = shutil.copytree(exports / source, work / "source", ignore=left_out)
        with editing_json(source / "bert_config.json") as config:
            config.update(stated)
        convert(source, work / "out", recipe)
        conversion = plan_conversion(source, recipe)
        cases[name] = Case(work / "out", conversion.target, work)
        (work / "graph").mkdir()
        request = json.dumps(request_of(conversion), default=str)
        (work / "graph/request.json").write_text(request)
    record_all([case.recordings / "graph" for case in cases.values()])
    return cases


def disclosures_of(case):
    return Recording.load(case.recordings / "graph").disclosures


@pytest.mark.parametrize(
    "source", ["", EXPORT, f"{EXPORT}/saved_model.pb", f"{EXPORT}/variables/variables.index"]
)
def test_the_graph_of_an_export_is_read_however_it_is_named(exports, source):
    recipe = Recipe(tokenizer=[str(exports / "serving/vocab.txt")])
    summary = inspect(exports / "serving" / source, recipe)
    config = {key: (one.value, one.origin) for key, one in summary.config.items()}

    assert summary.architecture == "BertForSequenceClassification"
    assert config["hidden_act"] == ("gelu", "graph")
    assert config["num_attention_heads"] == (4, "graph")


def test_the_assets_of_an_export_are_found_from_its_variables(exports, tmp_path, monkeypatch):
    export = shutil.copytree(exports / "serving" / EXPORT, tmp_path / "export")
    (export / "assets").mkdir()
    shutil.copy(exports / "serving/vocab.txt", export / "assets")
    monkeypatch.chdir(export / "variables")

    assert inspect("variables.index").has_tokenizer


@pytest.mark.parametrize(
    ("kind", "architecture", "problem_type"),
    [
        ("serving", "BertForSequenceClassification", None),
        ("as text", "BertForSequenceClassification", None),
        ("spans", "BertForQuestionAnswering", None),
        ("two-tags", "BertForTokenClassification", None),
        ("multi-label", "BertForSequenceClassification", "multi_label_classification"),
        ("regression", "BertForSequenceClassification", "regression"),
    ],
)
def test_the_graph_shows_the_kind_of_head_to_both_sides(cases, kind, architecture, problem_type):
    config = json.loads((cases[kind].folder / "config.json").read_text())
    report = cases[kind].judge()

    assert (config["architectures"], config.get("problem_type")) == ([architecture], problem_type)
    assert report.first_failure is None
    assert report.reference.startswith("the checkpoint's own graph")
    assert disclosures_of(cases[kind]).taken == ["do_lower_case"]


def test_two_outputs_for_each_token_need_a_task(exports, cases):
    with pytest.raises(SourceError, match="--task token-classification or --task question-ans"):
        inspect(exports / "two-logits")

    assert cases["two-logits"].judge().first_failure is None
    assert "task" in disclosures_of(cases["two-logits"]).taken


def test_an_export_that_does_more_than_compute_is_not_run(cases):
    report = cases["impure"].judge()

    assert report.first_failure is None
    assert "the graph needs Print" in report.reference
    assert "hidden_act" in " ".join(disclosures_of(cases["impure"]).assumptions)


@pytest.mark.parametrize(
    "kind", ["relu on an impure graph", "relu on a file's gelu", "heads on a file's"]
)
def test_a_setting_against_the_checkpoints_own_fails(cases, kind):
    assert cases[kind].judge().first_failure.name == "layer 1"


def test_a_stated_casing_is_unproved_only_if_the_user_overrules_it(cases):
    assert disclosures_of(cases["stated"]).taken == []
    assert disclosures_of(cases["recased"]).taken == ["do_lower_case"]
    assert cases["recased"].judge().first_failure is None


def test_a_stated_dropout_rate_is_compared(cases, out):
    changing(hidden_dropout_prob=0.1)(shutil.copytree(cases["stated"].folder, out))

    assert cases["stated"].judge(folder=out).first_failure.name == "config"
