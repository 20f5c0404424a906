"""wav2vec 2.0 with a text decoder, made by fairseq and verified against it."""

import pytest

from hubport import Recipe, SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.support import assert_keeps_the_save_dir_back, checks_of

DESCRIPTION = {
    "num_attention_heads": 4,
    "conv_stride": [5, 2, 2, 2, 2, 2, 2],
    "do_stable_layer_norm": True,
}
HARMLESS = {
    "No input looks the row up: positions start at 2.": [r".*embed_positions.weight\[[01]\]"]
}


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_xm_transformer")


def test_an_mbart_decoder_matches_fairseq(sources, tmp_path):
    checked = check_family(sources / "mbart", tmp_path, harmless=HARMLESS)

    config = checked.manifest.model.config
    assert (config["decoder"].value["model_type"], config["target_lang"].value) == ("mbart", "en")
    assert {"waveforms", "generation", "beam search", "loss"} <= checks_of(checked)
    assert "'text'" in checked.printed
    assert_keeps_the_save_dir_back(checked.folder)


def test_an_encoder_of_another_width_that_only_the_user_can_describe(sources, tmp_path):
    with pytest.raises(SourceError, match="no w2v_args"):
        inspect(sources / "projected")

    recipe = Recipe(set=DESCRIPTION)
    model = check_family(sources / "projected", tmp_path, recipe, mutants=0).manifest.model

    assert model.config["encoder"].value["output_hidden_size"] == 24
    assert model.config["decoder"].value["model_type"] == "bart"
    assert DESCRIPTION.keys().isdisjoint(model.config)
    assert any("which the user gave" in doubt for doubt in model.unproved)
