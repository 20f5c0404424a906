"""The wav2vec 2.0 conformer, made by fairseq and verified against it."""

import pytest

from hubport import SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.speech import assert_is_as_expected, nudging
from tests.families.fairseq.support import failures_with

HARMLESS = {
    "Neither library calls the position convolution.": [r".*\.pos_conv_embed\..*"],
    "It counts training's steps, and a batch norm with a momentum never reads it.": [
        r".*\.num_batches_tracked\[0\]"
    ],
    "The conformer has one layout, whatever this says.": ["config.json:/do_stable_layer_norm"],
    "A bias on the keys adds the same to all scores of a query.": [r".*\.linear_k\.bias\[\d+\]"],
}


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_conformer")


def test_rotary_positions_match_with_the_pretraining_head(sources, tmp_path, out):
    checked = check_family(sources / "rope", tmp_path, harmless=HARMLESS)

    assert_is_as_expected(checked, "Wav2Vec2ConformerForPreTraining", True, True, "49, 12")
    assert "layer 1" in failures_with(nudging("inv_freq"), checked.folder, out)


def test_relative_positions_match_with_ctc(sources, tmp_path, out):
    checked = check_family(sources / "rel_pos-ctc", tmp_path, mutants=0)

    assert_is_as_expected(checked, "Wav2Vec2ConformerForCTC", True, True, r"'text': .*[A-Z]")
    assert checked.manifest.model.config["conformer_conv_dropout"].value == 0.2
    spoil = nudging("layers.0.conv_module.batch_norm.running_var")
    assert "layer 1" in failures_with(spoil, checked.folder, out)


def test_other_layouts_are_refused_with_every_cause(sources):
    with pytest.raises(SourceError, match=r"(?s)layer_norm_first.*pos_enc_type"):
        inspect(sources / "post-norm")
