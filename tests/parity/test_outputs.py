import numpy as np
import pytest

from hubport import Check, Report
from hubport.parity.outputs import compare_output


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
