"""Funnel's layouts and options, and the class that masks a half-padded window."""

import json
import re
import shutil
from unittest.mock import patch

import pytest

from hubport import ParityError, Recipe, SourceError, convert
from hubport.parity.target import Correction
from hubport.registry import plan_conversion
from hubport.testing import check_family


@pytest.fixture(scope="module")
def sources(forged):
    return forged("tf1_funnel")


def test_the_discriminator_matches_with_the_mask_corrected(sources, tmp_path):
    checked = check_family(sources / "full", tmp_path, mutants=12)

    assert checked.manifest.model.architecture == "FunnelForPreTraining"
    (figure,) = re.findall(r"by up to (\S+) of", " ".join(checked.manifest.parity.warnings))
    assert float(figure) > 1e-3


def test_it_fails_without_the_correction(sources, tmp_path):
    idle = Correction("", "LayerNorm", "eps", 1e-8)
    with (
        patch("hubport.families.tf1.funnel.POOLED_MASK", idle),
        pytest.raises(ParityError, match="parity failed at layer"),
    ):
        convert(sources / "full", tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("one-block", "FunnelForPreTraining"),
        ("masked-lm", "FunnelModel"),
        ("classifier", "FunnelForSequenceClassification"),
        ("race", "FunnelForMultipleChoice"),
        ("squad", "FunnelForQuestionAnswering"),
    ],
)
def test_each_layout_passes(sources, tmp_path, name, architecture):
    manifest = convert(sources / name, tmp_path / "out")

    assert (manifest.model.architecture, manifest.parity.verdict) == (architecture, "passed")


def test_an_encoder_without_a_decoder_is_the_base_model(sources):
    planned = plan_conversion(sources / "classifier", Recipe(task="feature-extraction"))

    assert planned.settings["architectures"] == ["FunnelBaseModel"]


@pytest.mark.parametrize(
    ("name", "options", "recipe", "cause"),
    [
        ("full", {}, Recipe(part="generator"), "no class for Funnel's generator"),
        ("full", {"pooling_size": 3}, Recipe(), "pooling_size is 3"),
        ("full", {"separate_cls": False}, Recipe(), "separate_cls is False"),
        ("full", {"rel_attn_type": "null"}, Recipe(), "rel_attn_type is 'null'"),
        ("full", {"ff_activation": "relu"}, Recipe(), "head uses GELU"),
        ("full", {"block_size": "2_x"}, Recipe(), "no depth"),
        ("full", {"block_size": "2_1"}, Recipe(), "layer_3"),
        ("masked-lm", {"decoder_size": "2"}, Recipe(), "decoder/layer_3"),
        ("squad", {"decoder_size": "1"}, Recipe(), "decoder/layer_5"),
        ("conditional-end", {}, Recipe(), "conditional_end"),
    ],
)
def test_what_the_class_lacks_is_refused(sources, tmp_path, name, options, recipe, cause):
    file = shutil.copytree(sources / name, tmp_path / "source") / "net_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | options))

    with pytest.raises(SourceError, match=cause):
        plan_conversion(file.parent, recipe)
