"""Known families as other labs save them: what converts, what is dropped, and what is refused."""

import json
import shutil

import pytest

from hubport import Recipe, SourceError, UsageError, convert
from hubport.reference.workers.recording import Recording
from hubport.registry import plan_conversion
from tests.families.tf1.test_planning import QUERY, adding, recorded, stored
from tests.reference.test_tf1_research import Case, editing, record_all, request_of, without_row

pytestmark = pytest.mark.xdist_group("tf1-variants")

ENCODER = {"task": "feature-extraction"}
OTHER_HEAD = "another head, unused here"
KINDS = {  # name: the forged folder, options, and the class
    "intent": ("heads", {"part": "intent"}, "BertForSequenceClassification"),
    "mood": ("heads", {"part": "mood"}, "BertForSequenceClassification"),
    "slots": ("heads", {"part": "slots"}, "BertForTokenClassification"),
    "sentencepiece": ("sentencepiece", {}, "BertModel"),
    "hub module": ("hub-module", {}, "BertModel"),
    "own norms": ("own-norms", {}, "AlbertModel"),
    "albert_zh": ("albert-zh", {}, "AlbertForMaskedLM"),
    "gpt2": ("gpt2", {}, "GPT2LMHeadModel"),
}
WITHOUT_GRAPH = ("mood", "own norms", "albert_zh")


@pytest.fixture(scope="module")
def cases(tf1_checkpoint, tmp_path_factory):
    """Every kind, converted, and recorded by a single TensorFlow."""
    cases, folders = {}, []
    for name, (folder, options, _) in KINDS.items():
        source, recipe = tf1_checkpoint(f"variants-{folder}"), Recipe(verify=False, **options)
        convert(source, (work := tmp_path_factory.mktemp("variants")) / "out", recipe)
        conversion = plan_conversion(source, recipe)
        cases[name] = Case(work / "out", conversion.target, work)
        requests = {"graph": request_of(conversion)}
        if name in WITHOUT_GRAPH:
            requests["forward"] = requests["graph"] | {"meta": None}
        for reference, request in requests.items():
            folders.append(work / reference)
            folders[-1].mkdir()
            (folders[-1] / "request.json").write_text(json.dumps(request, default=str))
    record_all(folders)
    return cases


def written(case, name):
    return json.loads((case.folder / name).read_text())


def disclosed(case):
    return Recording.load(case.recordings / "graph").disclosures


@pytest.mark.parametrize("kind", KINDS)
def test_a_variant_passes_against_its_own_graph(cases, kind):
    report = cases[kind].judge()

    assert report.first_failure is None
    assert report.reference.startswith("the checkpoint's own graph")
    assert "lacks" not in report.reference
    assert written(cases[kind], "config.json")["architectures"] == [KINDS[kind][2]]


@pytest.mark.parametrize("kind", WITHOUT_GRAPH)
def test_a_variant_passes_against_the_forward_pass(cases, kind):
    assert cases[kind].judge("forward").first_failure is None


def test_every_row_of_a_factored_table_is_compared(cases, out):
    spoil = editing("albert.embeddings.word_embeddings.weight", without_row(1))
    spoil(shutil.copytree(cases["albert_zh"].folder, out))
    checks = cases["albert_zh"].judge(folder=out).checks

    assert "embedding tables" in [check.name for check in checks if not check.passed]


def test_a_decoders_long_graph_runs_the_long_text_only(cases):
    reference = cases["gpt2"].judge().reference

    assert "for a text of 300 tokens, hubport's own forward pass for short ones" in reference


def test_both_sides_read_a_hub_modules_casing_for_themselves(cases):
    assert written(cases["hub module"], "tokenizer_config.json")["do_lower_case"] is False
    assert disclosed(cases["hub module"]).taken == []


def test_bert_on_sentencepiece_keeps_accents_and_says_that_this_is_unproved(cases):
    assert "NFKD" not in json.dumps(written(cases["sentencepiece"], "tokenizer.json"))
    assert "uncleaned" in " ".join(disclosed(cases["sentencepiece"]).assumptions)


def slots_named(*names, shape=lambda shape: shape, kept=lambda name: True):
    def change(tensors):
        weights = {n: t for n, t in tensors.items() if t.shape and "adam" not in n and kept(n)}
        shapes = {name.format(n): shape(t.shape) for n, t in weights.items() for name in names}
        return adding(shapes)(tensors)

    return change


@pytest.mark.parametrize(
    "change",
    [
        slots_named("{}/BERTAdam", "{}/BERTAdam_1"),
        slots_named("training/Nadam/{}/m", "training/Nadam/{}/v"),
        slots_named("{}/Factored", shape=lambda shape: shape[:1]),
        slots_named("{}/Lion", kept=lambda name: "layer_1" in name),
    ],
    ids=["named", "in a scope", "factored", "frozen layers"],
)
def test_slots_are_told_by_their_structure(plan, change):
    assert stored(plan("bert", change=change)) == stored(plan("bert"))


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("bert", {"change": slots_named("{}/mask", kept=lambda n: "kernel" in n)}, "kernel/mask"),
        ("bert", {"change": adding({f"{QUERY}/lora": (32, 4)}), **ENCODER}, "kernel/lora"),
        ("bert", {"change": adding({"bert/gate": (2,)}), **ENCODER}, "no place for: bert/gate"),
        (
            "bert",
            {"change": adding({"cls/predictions/gate": (2,)}), "task": "fill-mask"},
            "no place for: cls/predictions/gate",
        ),
        ("bert", {"change": adding({"crf/transitions": (5, 5)})}, "no place for: crf/transitions"),
        ("variants-steered", ENCODER, "no place for: steering/slope"),
        ("variants-heads", {}, "several heads.*--part: intent/dense, mood, slots, topic"),
        ("variants-heads", {"task": "text-classification"}, "several heads"),
        ("variants-heads", {"part": "deep"}, "no part named 'deep'"),
        ("bert-classifier", {"part": "mood"}, "no part named 'mood'"),
        ("variants-preln", {"graph": False}, "says ln_type is preln"),
        ("variants-preln", {"files": {"albert_config_tiny.json": None}}, "graph is .* preln"),
        ("variants-albert-zh", {"dtype": "bfloat16"}, "leave --dtype out"),
        ("variants-sentencepiece", {"files": {"wiki.vocab": "[PAD]\t0\n"}}, "ids are unclear"),
        (
            "variants-own-norms",
            {"change": lambda tensors: {n: t for n, t in tensors.items() if "/layer_2/" not in n}},
            "missing from the checkpoint: .*LayerNorm",
        ),
    ],
)
def test_refusals_name_the_cause(plan, name, arguments, cause):
    with pytest.raises(SourceError, match=cause):
        plan(name, **arguments)


@pytest.mark.parametrize("options", [ENCODER, {"part": "mood"}])
def test_a_choice_drops_the_other_heads_and_lists_them(plan, options):
    dropped = plan("variants-heads", **options).plan.dropped

    assert {"crf/transitions", "lm/transform/LayerNorm/gamma"} <= set(dropped[OTHER_HEAD])
    assert {"deep/out/kernel", "slots/bias"} <= set(dropped["fine-tuned head, unused here"])


@pytest.mark.parametrize("name", ["albert", "electra", "gpt2"])
def test_every_family_drops_an_unknown_head_on_request(plan, name):
    conversion = plan(name, change=adding({"probe/w": (32, 2)}), **ENCODER)

    assert conversion.plan.dropped[OTHER_HEAD] == ["probe/w"]


def test_a_tagger_without_its_crf_is_warned_of(plan):
    change = adding({"crf/transitions": (5, 5)})
    conversion = plan("bert-token-classifier", change=change, task="token-classification")

    assert "crf/transitions looks like a CRF's" in conversion.warnings[0]


def test_without_a_graph_what_is_dropped_may_belong_to_the_head(plan):
    options = {"change": adding({"LayerNorm/gamma": (32,)}), "task": "text-classification"}

    assert "without LayerNorm/gamma" in plan("bert-classifier", graph=False, **options).warnings[0]
    assert plan("bert-classifier", **options).warnings == ()


@pytest.mark.parametrize(
    ("options", "doubt"),
    [
        ({"change": slots_named("{}/delta")}, "delta and the like are an optimizer's"),
        ({"change": adding({"entities/table": (9, 32)}), **ENCODER}, "without entities/table"),
    ],
)
def test_only_a_graph_proves_that_what_is_dropped_is_unused(plan, options, doubt):
    assert doubt in " ".join(plan("bert", graph=False, **options).unproved)
    assert doubt not in " ".join(plan("bert", **options).unproved)


def test_a_part_that_the_task_would_ignore_is_refused(plan):
    with pytest.raises(UsageError, match="leave --part out"):
        plan("variants-heads", part="mood", **ENCODER)


@pytest.mark.parametrize(("part", "count"), [("discriminator", 4), ("generator", 1)])
def test_each_of_electras_towers_reads_the_config_that_is_named_for_it(plan, part, count):
    files = {
        "small_discriminator_config.json": {"num_attention_heads": 4},
        "small_generator_config.json": {"num_attention_heads": 1},
    }
    conversion = plan("electra", files=files, graph=False, part=part)

    assert recorded(conversion, "num_attention_heads") == (count, "checkpoint")
