"""WavLM, made by its authors' code and verified against it."""

import pytest

from hubport import SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.speech import assert_is_as_expected
from tests.families.fairseq.support import changing, failures_with


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_wavlm")


def test_matches_its_authors_code(sources, tmp_path, out):
    checked = check_family(sources / "base", tmp_path)

    assert_is_as_expected(checked, "WavLMModel", False, False, r"\[1, 49, 32\]")
    assert checked.manifest.parity.coverage["positions"] > 120  # the forged max_distance
    nearer = changing("config.json", max_bucket_distance=110)
    assert {"layer 1", "config"} <= {*failures_with(nearer, checked.folder, out)}


def test_it_transcribes_with_ctc(sources, tmp_path):
    checked = check_family(sources / "ctc", tmp_path, mutants=0)

    assert_is_as_expected(checked, "WavLMForCTC", True, True, r"'text': .*[A-Z]")
    assert any("CTC head" in patch for patch in checked.manifest.parity.patches)


def test_positions_without_a_gate_are_refused(sources):
    with pytest.raises(SourceError, match="gru_rel_pos"):
        inspect(sources / "ungated")
