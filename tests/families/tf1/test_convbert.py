"""ConvBERT, against the graph in its own checkpoint."""

from hubport import Recipe
from hubport.testing import check_family


def test_matches_its_graph(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("convbert"), tmp_path, Recipe(part="generator"))

    assert checked.manifest.model.architecture == "ConvBertForMaskedLM"
    assert "'token_str'" in checked.printed
