"""S2T, made by fairseq and verified against it from the waveform to the transcript."""

import json
import shutil

import pytest
import yaml
from transformers import AutoTokenizer

from hubport import Recipe, SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.speech import EXTRACTOR
from tests.families.fairseq.support import (
    assert_keeps_the_save_dir_back,
    changing,
    checks_of,
    failures_with,
)

pytestmark = pytest.mark.xdist_group("s2t")


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_s2t")


@pytest.fixture(scope="module")
def checked(sources, tmp_path_factory):
    return check_family(sources / "recogniser", tmp_path_factory.mktemp("s2t"))


def test_matches_fairseq_from_the_waveform(checked):
    assert {"filter banks", "token ids", "generation", "beam search", "loss"} <= checks_of(checked)
    assert checked.manifest.model.unproved == []
    assert "'text'" in checked.printed
    assert_keeps_the_save_dir_back(checked.folder)


@pytest.mark.parametrize("switch", ["do_ceptral_normalize", "normalize_means", "normalize_vars"])
def test_another_normalisation_fails(checked, out, switch):
    spoil = changing(EXTRACTOR, **{switch: False})

    assert "filter banks" in failures_with(spoil, checked.folder, out)


def test_a_translation_starts_with_its_languages_tag(sources, tmp_path):
    recipe = Recipe(set={"target_lang": "fr"})
    folder = check_family(sources / "multilingual", tmp_path, recipe, mutants=0).folder

    tokenizer = AutoTokenizer.from_pretrained(folder)
    forced = json.loads((folder / "generation_config.json").read_bytes())["forced_bos_token_id"]
    assert forced == tokenizer("a").input_ids[0] == tokenizer.convert_tokens_to_ids("<lang:fr>")


def test_without_its_config_the_normalisation_is_unproved(sources, tmp_path):
    ignored = shutil.ignore_patterns("config.yaml")
    source = shutil.copytree(sources / "recogniser", tmp_path / "source", ignore=ignored)

    unproved = check_family(source, tmp_path, mutants=0).manifest.model.unproved

    assert any("config.yaml is missing" in doubt for doubt in unproved)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"transforms": {"*": ["global_cmvn"]}}, "global_cmvn"),
        ({"sample_rate": 8000, "eos_token": "x"}, "(?s)eos_token.*sample_rate"),
        ({"transforms": ["utterance_cmvn"]}, "transforms in config.yaml holds no keys"),
    ],
)
def test_what_transformers_cannot_prepare_is_refused(sources, tmp_path, stated, cause):
    path = shutil.copytree(sources / "recogniser", tmp_path / "source") / "config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | stated))

    with pytest.raises(SourceError, match=cause):
        inspect(path.parent)
