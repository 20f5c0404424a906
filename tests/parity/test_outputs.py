import numpy as np
import pytest

from hubport import Check, Report
from hubport.parity.outputs import compare_output
from hubport.reference.workers.recording import Output
from hubport.reference.workers.text_batches import sample_of


@pytest.mark.parametrize(
    ("scale", "error", "passes"),
    [(100, 9e-4, True), (100, 1.1e-3, False), (0.01, 9e-6, True), (0.01, 1.1e-5, False)],
)
def test_tolerance_follows_the_originals_magnitude(scale, error, passes):
    original = np.array([[scale, 0.0]])

    assert compare_output("logits", [original + error], [original]).passed is passes


@pytest.mark.parametrize(
    ("differing", "unstable", "passes"),
    [([7], [7], True), ([7], [], False), ([7, 8], [7], False), ([7, 8, 9], [7, 8, 9], False)],
)
def test_only_a_few_rows_that_float32_cannot_compute_are_set_aside(differing, unstable, passes):
    original = np.zeros((100, 4))
    converted = original.copy()
    converted[differing] = 1e-3
    in_float64 = converted.copy()
    in_float64[unstable] += 1e-3

    check = compare_output("logits", [converted], [original], lambda: [in_float64])

    assert check.passed is passes
    assert ("1 of 100 positions set aside" in check.finding) is passes


@pytest.mark.parametrize(
    ("row", "column", "error", "passes"),
    [(3, 5, 0.3, True), (3, 6, 0.3, False), (4, 5, 0.3, False), (4, 6, 1e-3, False)],
)
def test_an_outlier_widens_only_its_own_tolerance(row, column, error, passes):
    original = np.random.RandomState(0).normal(size=(40, 32))
    original[3, 5] = 5e4
    converted = original.copy()
    converted[row, column] += error

    assert compare_output("hidden_states.1", [converted], [original]).passed is passes


def test_the_share_that_may_be_set_aside_is_of_the_rows_that_were_compared():
    positions = np.ones((1, 1000), bool)
    original = Output.sampled(np.zeros((16, 4)), sample_of(positions, 16), positions)
    converted = np.zeros((16, 4))
    converted[7] = 1e-3

    assert not compare_output("logits", [converted], [original], lambda: [2 * converted]).passed


def test_a_float64_pass_that_overflows_excuses_nothing():
    original = np.zeros((100, 4))
    converted = original.copy()
    converted[7] = 1e-3

    assert not compare_output("logits", [converted], [original], lambda: [original + np.nan]).passed


def test_a_little_instability_excuses_no_large_error():
    original = np.zeros((100, 4))
    converted = original.copy()
    converted[7] = 1e-3

    assert not compare_output("logits", [converted], [original], lambda: [converted + 1e-5]).passed


def test_shapes_that_would_broadcast_still_fail():
    assert not compare_output("logits", [np.zeros((2, 1))], [np.zeros((2, 3))]).passed


def test_a_report_that_compared_no_output_has_not_passed():
    report = Report(reference="", device="cpu", checks=[Check(name="weights", passed=True)])

    assert report.verdict == "failed"


@pytest.mark.parametrize(("moved_by", "passes"), [(1e-3, True), (1e-6, False)])
def test_a_row_that_one_run_got_right_by_luck_is_found_unstable_by_another(moved_by, passes):
    original = np.zeros((100, 4))
    converted = original.copy()
    converted[7] = 1e-3

    check = compare_output(
        "logits", [converted], [original], lambda: [converted], nudged=[[converted + moved_by]]
    )

    assert check.passed is passes
