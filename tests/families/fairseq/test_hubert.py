"""Each kind of HuBERT checkpoint, made by fairseq and verified against it."""

from functools import cache

import pytest

from hubport import Recipe, SourceError, inspect
from hubport.testing import SAMPLE, check_family
from tests.families.fairseq.speech import (
    EXTRACTOR,
    assert_is_as_expected,
    assert_same_in_transformers_4,
    nudging,
)
from tests.families.fairseq.support import (
    changing,
    failures_with,
)

pytestmark = pytest.mark.xdist_group("hubert")

DESCRIPTION = {
    "num_attention_heads": 4,
    "conv_stride": [5, 2, 2, 2, 2, 2, 2],
    "do_stable_layer_norm": False,
}


@pytest.fixture(scope="module")
def speech(forged):
    return forged("fairseq_hubert")


@pytest.fixture(scope="module")
def checked(speech, tmp_path_factory):
    @cache
    def checked(name):
        recipe = Recipe(set=DESCRIPTION if name == "hubert-phones" else {})
        mutants = SAMPLE if name == "hubert-base" else 0
        return check_family(speech / name, tmp_path_factory.mktemp(name), recipe, mutants=mutants)

    return checked


@pytest.mark.parametrize(
    ("name", "architecture", "normalises", "masks", "printed"),
    [
        ("hubert-base", "HubertModel", False, False, r"\[1, 49, 32\]"),
        ("hubert-batch-norm", "HubertModel", False, False, r"\[1, 49, 32\]"),
        ("hubert-ctc", "HubertForCTC", True, True, r"'text': .*[A-Z]"),
        ("hubert-phones", "HubertForCTC", False, False, r"'text': '\S+ \S"),
    ],
)
def test_matches_fairseq(checked, name, architecture, normalises, masks, printed):
    assert_is_as_expected(checked(name), architecture, normalises, masks, printed)


@pytest.mark.parametrize(
    ("name", "spoil", "failing"),
    [
        ("hubert-base", changing(EXTRACTOR, return_attention_mask=True), "waveforms"),
        ("hubert-base", changing(EXTRACTOR, padding_value=0.1), "waveforms"),
        ("hubert-base", changing("config.json", hidden_act="gelu_new"), "layer 1"),
        ("hubert-base", nudging("conv.weight_g"), "embeddings"),
        ("hubert-batch-norm", nudging("running_var"), "embeddings"),
        ("hubert-ctc", changing("config.json", num_attention_heads=2), "layer 1"),
        ("hubert-ctc", changing("tokenizer_config.json", do_lower_case=True), "transcripts"),
        (
            "hubert-ctc",
            changing("tokenizer_config.json", replace_word_delimiter_char=""),
            "vocabulary",
        ),
    ],
)
def test_a_planted_fault_fails_against_the_recorded_outputs(checked, out, name, spoil, failing):
    assert failing in failures_with(spoil, checked(name).folder, out)


def test_transformers_4_gives_the_same_outputs(checked):
    assert_same_in_transformers_4(
        checked(name).folder for name in ("hubert-phones", "hubert-base", "hubert-ctc")
    )


@pytest.mark.parametrize(
    ("name", "options", "causes"),
    [
        ("hubert-phones", {}, ["w2v_path", *(f"--set {key}" for key in DESCRIPTION)]),
        ("hubert-phones", {"set": DESCRIPTION | {"conv_stride": [5]}}, ["7 strides"]),
    ],
)
def test_refuses_with_every_cause(speech, name, options, causes):
    with pytest.raises(SourceError) as refusal:
        inspect(speech / name, Recipe(**options))

    assert [cause for cause in causes if cause not in str(refusal.value)] == []


def test_final_proj_is_not_lost_without_a_word(speech):
    warned = [
        any("final_proj" in w for w in inspect(speech / n).warnings)
        for n in ("hubert-base", "hubert-ctc")
    ]

    assert warned == [True, False]
