"""PEGASUS, against the graph in its own checkpoint."""

import shutil

import pytest
from transformers import AutoTokenizer

from hubport import Recipe, SourceError, convert
from hubport.testing import check_family

SHORT = {"max_position_embeddings": 64}


@pytest.fixture(scope="module")
def sources(forged):
    return forged("tf1_pegasus")


def test_matches_its_graph_with_the_epsilon_corrected(sources, tmp_path):
    checked = check_family(sources / "pegasus", tmp_path, Recipe(set=SHORT))

    report = checked.manifest.parity
    assert "own graph in TensorFlow" in report.reference
    assert {"greedy search", "loss", "class"} <= {check.name for check in report.checks}
    assert any("differs from the original by up to" in each for each in report.warnings)
    assert not any("heads" in doubt for doubt in checked.manifest.model.unproved)
    tokenizer = AutoTokenizer.from_pretrained(checked.folder)
    ids = tokenizer("Paris\nRome").input_ids
    assert 106 in ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == "Paris\nRome"


def test_without_a_graph_the_head_count_is_told_and_unproved(sources, tmp_path):
    source = shutil.copytree(sources / "unshifted", tmp_path / "source")
    (source / "model.ckpt.meta").unlink()
    with pytest.raises(SourceError, match="number of attention heads"):
        convert(source, tmp_path / "out")

    recipe = Recipe(set=SHORT | {"encoder_attention_heads": 4}, dtype="bfloat16")
    manifest = convert(source, tmp_path / "out", recipe)

    assert manifest.parity.verdict == "passed"
    assert any("encoder_attention_heads=4" in doubt for doubt in manifest.model.unproved)
