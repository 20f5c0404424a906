"""data2vec text, made by fairseq's example and verified against it."""

import pytest

from hubport import Recipe, SourceError, inspect
from hubport.testing import check_family


@pytest.fixture(scope="module")
def source(forged):
    return forged("fairseq_data2vec_text") / "pretrained"


def test_the_student_matches_fairseq(source, tmp_path):
    model = check_family(source, tmp_path).manifest.model

    assert model.architecture == "Data2VecTextModel"
    assert {"the teacher", "regression head"} <= {group.because for group in model.dropped}


def test_it_predicts_no_words(source):
    with pytest.raises(SourceError, match="cannot become a fill-mask model"):
        inspect(source, Recipe(task="fill-mask"))
