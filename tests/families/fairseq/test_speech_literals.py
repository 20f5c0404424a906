"""The converter and the reference each read fairseq's evaluated strings without running them."""

import pytest

from hubport import SourceError
from hubport.reference.workers.fairseq.strings import literal
from hubport.reference.workers.serve import RefusedError
from hubport.sdk.fairseq.literals import parse


@pytest.mark.parametrize(
    "text",
    [
        "[(512, 10, 5)] + [(512, 3, 2)] * 4 + [(512,2,2)] + [(512,2,2)]",
        " 2 * ([(8,4,2)] + [(8,3,1)])",
        "[(8,4,2)] * 2 * 3",
        "[(8,4,2)]",
    ],
)
def test_reads_lists_as_python_does(text):
    assert parse("layers", text) == literal(text) == eval(text)


@pytest.mark.parametrize(
    "text",
    [
        "list([(8,4,2)])",
        "[(8,4,2) for _ in 'ab']",
        "[(8,4,2)] * 9**9**9",
        "[(8,4,2)] * 1000000000000",
        "[(8,4,2)] * 60 * 60 * 60",
        "[(8,4,2)] * 64 + [(8,4,2)]",
        "[(8,4,2)] * 1.5",
        "'a' * 1000000000000",
        "[(width,4,2)]",
        "[(8,4,2)",
        "[" * 500,
    ],
    ids=lambda text: text[:30],
)
def test_refuses_anything_else(text):
    with pytest.raises(SourceError, match=r"layers is .* run as code"):
        parse("layers", text)
    with pytest.raises(RefusedError):
        literal(text)
