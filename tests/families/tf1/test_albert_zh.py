"""brightmart's ALBERT, against the graph in its own checkpoint."""

from hubport.testing import check_family


def test_matches_its_graph(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("variants-albert-zh"), tmp_path, mutants=6)

    assert checked.manifest.model.architecture == "AlbertForMaskedLM"
    assert "'token_str'" in checked.printed
