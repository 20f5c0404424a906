"""MMS: adapters, and a set of them with a head and a dictionary for each language."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCTC, AutoTokenizer

from hubport import Recipe, SourceError, convert, inspect, verify
from hubport.testing import check_family
from tests.families.fairseq.support import failures_with
from tests.tampering import editing_json

pytestmark = pytest.mark.xdist_group("mms")

LANGUAGES = {"cmn-script_simplified": 10, "eng": 13, "rus": 17}
"""With the number of their outputs."""


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_mms")


@pytest.fixture(scope="module")
def checked(sources, tmp_path_factory):
    return check_family(sources / "languages", tmp_path_factory.mktemp("mms"))


def test_every_language_is_converted_and_verified(checked):
    report = checked.manifest.parity

    assert report.coverage["languages"] == len(LANGUAGES)
    assert checked.manifest.model.config["vocab_size"].value == LANGUAGES["eng"]
    assert any("adapters are reimplemented" in patch for patch in report.patches)
    assert "load_adapter" in (checked.folder / "README.md").read_text()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_language_can_be_named_on_loading(checked, language):
    options = {"target_lang": language, "ignore_mismatched_sizes": True}
    model = AutoModelForCTC.from_pretrained(checked.folder, **options)
    tokenizer = AutoTokenizer.from_pretrained(checked.folder, target_lang=language)

    stored = load_file(checked.folder / f"adapter.{language}.safetensors")
    assert all(torch.equal(model.get_parameter(name), each) for name, each in stored.items())
    assert len(tokenizer) == model.config.vocab_size == LANGUAGES[language]


def exchange_letters(folder):
    with editing_json(folder / "vocab.json") as vocabularies:
        ids = vocabularies["rus"]
        ids["о"], ids["м"] = ids["м"], ids["о"]


def exchange_layers(folder):
    tensors = load_file(path := folder / "adapter.rus.safetensors")
    one, other = (name for name in tensors if name.endswith("linear_1.weight"))
    save_file(tensors | {one: tensors[other], other: tensors[one]}, path)


@pytest.mark.parametrize("spoil", [exchange_letters, exchange_layers])
def test_a_fault_in_another_language_than_the_first_fails(checked, out, spoil):
    assert "languages" in failures_with(spoil, checked.folder, out)


def test_half_precision_reaches_every_language(sources, out):
    assert convert(sources / "languages", out, Recipe(dtype="bfloat16")).verdict == "passed"

    assert {t.dtype for t in load_file(out / "adapter.rus.safetensors").values()} == {
        torch.bfloat16
    }


def test_part_takes_one_language(sources, out):
    manifest = convert(sources / "languages", out, Recipe(part="rus"))

    assert (manifest.verdict, verify(out).report.verdict) == ("passed", "passed")
    assert list(out.glob("adapter*")) == []
    assert json.loads((out / "vocab.json").read_bytes())["о"] == 5


def test_part_takes_one_of_stacked_adapters_and_a_layer_may_have_none(sources, out):
    manifest = convert(sources / "stacked", out, Recipe(part="2"))

    assert manifest.verdict == "passed"
    assert [group.count for group in manifest.model.filled] == [6]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("languages", {"part": "deu"}, "no language 'deu'.*eng, rus"),
        ("languages", {"task": "feature-extraction"}, "takes one language"),
        ("stacked", {}, "--part 0 to --part 2"),
        ("gelu", {}, "adp_act_fn is gelu"),
    ],
)
def test_refusals(sources, name, options, cause):
    with pytest.raises(SourceError, match=cause):
        inspect(sources / name, Recipe(**options))
