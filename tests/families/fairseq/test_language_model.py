"""Language models, against the fairseq that made them."""

from functools import cache

import pytest

from hubport import Recipe, convert, inspect
from hubport.errors import SourceError
from hubport.testing import SAMPLE, check_family
from tests.families.fairseq.support import (
    assert_keeps_the_save_dir_back,
    changing,
    checks_of,
    failures_with,
    generating_with,
    swapping,
    with_options,
)

pytestmark = pytest.mark.xdist_group("language model")

CLASSES = {
    "xglm": "XGLMForCausalLM",
    "opt": "OPTForCausalLM",
    "opt-post-norm": "OPTForCausalLM",
    "opt-projected": "OPTForCausalLM",
}
SELF = swapping("1.self_attn.q_proj.weight", "1.self_attn.k_proj.weight")


@pytest.fixture(scope="module")
def made(forged):
    return forged("fairseq_language_model")


@pytest.fixture(scope="module")
def checked(made, tmp_path_factory):
    @cache
    def checked(name):
        mutants = SAMPLE if name == "xglm" else 0
        return check_family(made / name, tmp_path_factory.mktemp(name), mutants=mutants)

    return checked


@pytest.mark.parametrize("name", CLASSES)
def test_matches_fairseq(checked, name):
    assert checked(name).manifest.model.architecture == CLASSES[name]
    assert checks_of(checked(name)) & {"generation", "beam search"} == {"generation"}
    assert_keeps_the_save_dir_back(checked(name).folder)


@pytest.mark.parametrize(
    ("name", "plant", "first_failure"),
    [
        ("xglm", SELF, "layer 2"),
        ("xglm", generating_with(repetition_penalty=5.0), "generation"),
        ("xglm", generating_with(do_sample=True), "generation"),
        ("xglm", changing("config.json", bos_token_id=0), "config"),
        ("opt", changing("config.json", num_attention_heads=4), "layer 1"),
    ],
)
def test_a_planted_fault_fails_against_the_recorded_outputs(
    checked, out, name, plant, first_failure
):
    assert failures_with(plant, checked(name).folder, out)[:2] == ["files", first_failure]


def test_the_old_name_of_the_activation_dropout_is_carried_over(made, tmp_path, out):
    source = with_options(made / "xglm", tmp_path / "source", relu_dropout=0.25)

    manifest = convert(source, out)

    assert (manifest.verdict, manifest.model.config["activation_dropout"].value) == ("passed", 0.25)


def test_it_passes_without_a_tokenizer_in_half_precision(made, out):
    recipe = Recipe(tokenizer=["none"], dtype="float16")

    assert convert(made / "xglm", out, recipe).verdict == "passed"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("adaptive", {}, ["adaptive_softmax_cutoff", "adaptive_input"]),
        ("opt-projected", {"dtype": "float16"}, ["scaled embedding"]),
        ("xglm", {"task": "fill-mask"}, ["cannot become a fill-mask"]),
    ],
)
def test_a_refusal_names_its_causes(made, name, options, words):
    with pytest.raises(SourceError) as refusal:
        inspect(made / name, Recipe(**options))

    assert [word for word in words if word not in refusal.value.message] == []
