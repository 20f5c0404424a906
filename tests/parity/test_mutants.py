"""A seeded share of what `python -m benchmarks.mutants` plants."""

import pytest

from benchmarks.mutants import FAMILIES, run

SHARE = 0.04


@pytest.mark.parametrize("family", FAMILIES)
def test_no_mutant_survives(family, request):
    outcomes = list(run(family, share=SHARE, cache=request.config.cache.mkdir("forged")))

    assert [str(mutant) for mutant, outcome in outcomes if outcome == "survived"] == []
    assert "failed" in [outcome for _, outcome in outcomes]
