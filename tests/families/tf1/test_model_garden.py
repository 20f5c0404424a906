"""The Model Garden's BERT in a checkpoint that was saved by name."""

from hubport.testing import check_family


def test_a_name_based_checkpoint_is_read_by_its_keys(forged, tmp_path):
    source = forged("tensorflow_objects") / "garden-names/bert_model.ckpt"

    dropped = check_family(source, tmp_path).manifest.model.dropped

    assert {group.because: group.count for group in dropped} == {"training counter": 1}
