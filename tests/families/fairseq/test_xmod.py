"""X-MOD, made by fairseq and verified against it in each of its languages."""

import pytest

from hubport import Recipe, SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.support import failures_with, swapping


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_xmod")


def test_every_language_matches_fairseq(sources, tmp_path, out):
    checked = check_family(sources / "base", tmp_path)

    config = checked.manifest.model.config
    assert (config["languages"].value[0], config["default_language"].value) == ("vi_VN", "en_XX")
    assert any("set_default_language" in warning for warning in checked.manifest.warnings)
    last_two = (f"0.output.adapter_modules.{n}.dense1.weight" for n in ("x7_XX", "de_DE"))
    assert "layer 1" in failures_with(swapping(*last_two), checked.folder, out)


def test_the_pre_norm_layout_matches_and_its_default_language_is_unproved(sources, tmp_path):
    model = check_family(sources / "pre-norm", tmp_path, mutants=0).manifest.model

    keys = ("pre_norm", "adapter_layer_norm", "ln_before_adapter", "adapter_reduction_factor")
    assert [model.config[key].value for key in keys] == [True, True, False, 4]
    assert any("fr_XX is the language to assume" in doubt for doubt in model.unproved)


def test_a_language_without_adapters_is_refused(sources):
    with pytest.raises(SourceError, match=r"no adapters for sw_KE.*vi_VN"):
        inspect(sources / "base", Recipe(set={"default_language": "sw_KE"}))
