"""data2vec audio, made by fairseq's example and verified against it."""

import pytest

from hubport import SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.speech import assert_is_as_expected

HARMLESS = {
    "The class has one layout, whatever these say.": [
        "config.json:/(do_stable_layer_norm|feat_extract_norm)"
    ]
}


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_data2vec_audio")


def test_the_student_is_converted_and_its_teacher_dropped(sources, tmp_path):
    checked = check_family(sources / "pretrained", tmp_path, harmless=HARMLESS)

    model = checked.manifest.model
    assert_is_as_expected(checked, "Data2VecAudioModel", True, True, r"\[1, 49, 32\]")
    assert [name for group in model.dropped for name in group.names if name.startswith("_ema.")]
    sizes = (model.config[key].value for key in ("num_conv_pos_embeddings", "conv_pos_kernel_size"))
    assert tuple(sizes) == (3, 5)


def test_it_transcribes_with_ctc(sources, tmp_path):
    checked = check_family(sources / "ctc", tmp_path, mutants=0)

    assert_is_as_expected(checked, "Data2VecAudioForCTC", True, True, "'text': ")


def test_other_layouts_are_refused_with_every_cause(sources):
    with pytest.raises(SourceError, match=r"(?s)layer_norm_first.*extractor_mode.*pos_conv_depth"):
        inspect(sources / "pre-norm")
