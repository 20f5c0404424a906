"""The Model Garden's BERT in a checkpoint that was saved by name."""

import pytest

from hubport import Recipe, UsageError
from hubport.conversion.companions import Companions
from hubport.conversion.draft import Draft
from hubport.families.tf1.model_garden import FAMILY
from hubport.registry import open_search
from hubport.testing import check_family


def test_a_name_based_checkpoint_is_read_by_its_keys(forged, tmp_path):
    source = forged("tensorflow_objects") / "garden-names/bert_model.ckpt"

    dropped = check_family(source, tmp_path).manifest.model.dropped

    assert {group.because: group.count for group in dropped} == {"training counter": 1}


def test_an_average_is_refused_since_the_reference_takes_none(forged):
    source = forged("tensorflow_objects") / "garden-names/bert_model.ckpt"
    checkpoint = open_search(source, Recipe()).checkpoint

    with pytest.raises(UsageError, match="do not apply"):
        FAMILY.plan(checkpoint, Draft(Recipe(average=True), Companions(source, source.parent)))
