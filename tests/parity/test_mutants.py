"""A seeded share of what `python -m benchmarks.mutants` plants."""

import pytest

from benchmarks.mutants import FAMILIES, run

SHARE = 0.04


@pytest.mark.parametrize("family", FAMILIES)
def test_no_mutant_survives(family, request):
    outcomes = list(run(family, share=SHARE, cache=request.config.cache.mkdir("forged")))

    assert [str(mutant) for mutant, outcome in outcomes if outcome == "survived"] == []
    assert "failed" in [outcome for _, outcome in outcomes]


@pytest.mark.parametrize(
    ("family", "place", "expected"),
    [
        ("fairseq-wav2vec2", "word_delimiter_token", "failed"),
        ("keras-t5", "tie_word_embeddings", "unproved"),
    ],
)
def test_a_setting_that_only_transformers_4_acts_on_is_noticed(family, place, expected, request):
    outcomes = run(family, only=place, cache=request.config.cache.mkdir("forged"))

    assert {outcome for _, outcome in outcomes} == {expected}
