"""Two of the sweep's mutants. Each family's own tests plant a seeded sample of the others."""

import pytest

from benchmarks.mutants import run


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
