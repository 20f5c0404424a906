"""The graph runner finds a model's inputs by what the graph does with them."""

import subprocess
import sys

from hubport import convert
from tests.conftest import ROOT


def test_misleading_names_of_placeholders_do_not_matter(tmp_path, out):
    source = tmp_path / "source"
    command = [sys.executable, "-m", "tests.reference.misnamed_inputs", source]
    subprocess.run(command, cwd=ROOT, check=True)
    graph = (source / "model.ckpt.meta").read_bytes()
    assert all(name in graph for name in (b"input_ids", b"input_mask", b"segment_ids"))

    report = convert(source, out).parity

    assert report.verdict == "passed"
    assert report.reference.startswith("the checkpoint's own graph")
    assert "Google's BERT code" not in report.reference
