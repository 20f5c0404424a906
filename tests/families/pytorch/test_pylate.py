"""Folders that the real PyLate saved, verified against it."""

import json
import shutil

import numpy as np
import pytest
from sentence_transformers import MultiVectorEncoder

from benchmarks.harmless import IN_COLBERT
from hubport import Recipe, SourceError, inspect
from hubport.testing import check_family
from tests.families.pytorch.colbert_libraries import PYLATE, vectors_of
from tests.tampering import editing_json

pytestmark = pytest.mark.xdist_group("pylate")

SETTINGS = "config_sentence_transformers.json"
TEXTS = ["  Who wrote   'Hamlet'? \n", "tides", " ", "a  b"]
HARMLESS = {
    "The normalizer leaves the names of the special tokens as they are.": [
        r"tokenizer.json:/added_tokens/[2-6]/normalized"
    ]
}


@pytest.fixture(scope="module")
def sources(forged):
    return forged("pylate_models")


@pytest.fixture(scope="module")
def checked(sources, tmp_path_factory):
    work = tmp_path_factory.mktemp("pylate")
    return check_family(sources / "modernbert", work, harmless=IN_COLBERT | HARMLESS)


def test_modernbert_matches_pylate(checked):
    assert checked.manifest.parity.reference == "PyLate 1.6.0"
    assert checked.manifest.model.unproved == []


def test_both_libraries_embed_unstripped_texts_as_pylate_did(sources, checked, tmp_path):
    (texts := tmp_path / "texts.json").write_text(
        json.dumps({"queries": TEXTS, "documents": TEXTS})
    )
    vectors = vectors_of(PYLATE, texts, [sources / "modernbert", checked.folder], tmp_path)
    model = MultiVectorEncoder(str(checked.folder), device="cpu")

    for side, encode in (("query", model.encode_query), ("document", model.encode_document)):
        for n, ours in enumerate(encode(TEXTS)):
            for each in (ours, vectors[f"converted/{side}.{n}"]):
                np.testing.assert_allclose(each, vectors[f"modernbert/{side}.{n}"], atol=1e-5)


def test_queries_may_stay_short_and_other_words_be_skipped(sources, tmp_path):
    checked = check_family(sources / "bert", tmp_path, Recipe(set={"doc_maxlen": 50}), mutants=0)

    settings = json.loads((checked.folder / SETTINGS).read_bytes())
    assert (settings["do_query_expansion"], settings["document_length"]) == (False, 50)
    assert settings["skiplist_words"] == ["the", ".", "[UNK]"]
    assert any("skips other tokens and always expands" in w for w in checked.manifest.warnings)


@pytest.mark.parametrize(
    ("file", "stated", "cause"),
    [
        ("1_Dense/config.json", {"bias": True, "use_residual": True}, "(?s)bias.*use_residual"),
        ("sentence_bert_config.json", {"do_lower_case": True}, "do_lower_case"),
        (SETTINGS, {"query_prefix": ""}, "the prefix '' is no token"),
        (SETTINGS, {"prompts": {"query": "search: "}}, "prompts"),
        (SETTINGS, {"query_length": 48}, "local_attention.*query_maxlen=35"),
    ],
)
def test_what_the_layout_cannot_express_is_refused(sources, tmp_path, file, stated, cause):
    source = shutil.copytree(sources / "modernbert", tmp_path / "source")
    with editing_json(source / file) as content:
        content.update(stated)

    with pytest.raises(SourceError, match=cause):
        inspect(source)
    assert inspect(source, Recipe(task="feature-extraction")).architecture == "ModernBertModel"
