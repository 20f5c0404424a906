"""GPT-2, against the graph in its own checkpoint."""

from benchmarks.harmless import in_fused_attention
from hubport.testing import check_family


def test_matches_its_graph(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("gpt2"), tmp_path, harmless=in_fused_attention(width=32))

    assert checked.manifest.model.architecture == "GPT2LMHeadModel"
    assert "The capital of France is" in checked.printed
