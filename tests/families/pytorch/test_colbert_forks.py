"""ColBERT-X and PLAID-X, whose markers and text are not colbert-ai's, against the real PLAID-X."""

import json
import re
import shutil
import unicodedata

import pytest
import sentencepiece
import torch
from tokenizers import Tokenizer

import hubport
from benchmarks.harmless import IN_COLBERT
from hubport import Recipe
from hubport.errors import SourceError
from hubport.parity import probes
from hubport.registry import plan_conversion
from hubport.testing import SAMPLE, check_family
from tests.families.pytorch.colbert_libraries import (
    COLBERT_AI,
    PYLATE,
    assert_embeds_alike,
    assert_library_embeds_alike,
)

FORKS = {"plaid-x": "PLAID-X", "colbert-x": "ColBERT-X"}
UNVERIFIED = Recipe(verify=False)


@pytest.fixture(scope="module")
def originals(forged):
    return forged("colbert_forks")


@pytest.fixture(scope="module")
def converted(originals, tmp_path_factory):
    home, manifests = tmp_path_factory.mktemp("converted"), {}
    for name, mutants in {"plaid-x": 0, "colbert-x": SAMPLE}.items():
        checked = check_family(originals / name, home, mutants=mutants, harmless=IN_COLBERT)
        checked.folder.rename(home / name)
        manifests[name] = checked.manifest
    return home, manifests


@pytest.fixture
def dnn(originals, tmp_path):
    """Saves the ColBERT-X checkpoint alone, with these entries in place of its own."""

    def dnn(**changes):
        saved = torch.load(originals / "colbert-x/colbert.dnn")
        torch.save(saved | changes, tmp_path / "colbert.dnn")
        return tmp_path / "colbert.dnn"

    return dnn


@pytest.mark.parametrize(("name", "origin"), FORKS.items())
def test_it_converts_without_a_flag(originals, converted, name, origin):
    home, manifests = converted
    assert (manifests[name].verdict, manifests[name].model.origin) == ("passed", origin)
    assert_embeds_alike(home / name, originals, name)
    assert any(f"{origin}'s text preparation" in each for each in manifests[name].parity.patches)


def test_l2_scores_and_stored_evidence_are_checked(converted):
    report = hubport.verify(converted[0] / "colbert-x").report
    assert report.verdict == "passed"
    assert "L2 score" in [check.name for check in report.checks]


def test_colbert_ai_is_warned_of_with_a_way_that_works(originals, converted, tmp_path):
    home, manifests = converted
    [warning] = manifests["plaid-x"].model.warnings
    [prompt] = re.findall(r"^colbert-ai .* start each text with '(.*)'", warning)
    texts = json.loads((originals / "texts.json").read_bytes())
    prompted = {side: [prompt + text for text in each] for side, each in texts.items()}
    (file := tmp_path / "texts.json").write_text(json.dumps(prompted))
    assert_library_embeds_alike(COLBERT_AI, originals, [home / n for n in FORKS], tmp_path, file)


def test_pylate_loads_it(originals, converted, tmp_path):
    assert_library_embeds_alike(PYLATE, originals, [converted[0] / n for n in FORKS], tmp_path)


@pytest.mark.parametrize("name", FORKS)
def test_a_converted_folder_converts_to_the_same_files(converted, out, name):
    home, manifests = converted
    again = hubport.convert(home / name, out, UNVERIFIED).files
    assert again.items() <= manifests[name].files.items()


def test_colbert_x_gets_the_ids_of_sentencepiece_itself(originals, converted):
    ours = Tokenizer.from_file(str(converted[0] / "colbert-x/tokenizer.json"))
    base = originals / "colbert-x/base"
    fast = Tokenizer.from_file(str(base / "tokenizer.json"))
    pieces = sentencepiece.SentencePieceProcessor(str(base / "sentencepiece.bpe.model"))
    texts = [unicodedata.normalize("NFD", text) for text in probes.TEXTS[:65]]
    expected = [[0, *(n + 1 if n else 3 for n in pieces.encode(text)), 2] for text in texts]
    assert [ours.encode(text).ids for text in texts] == expected
    assert [fast.encode(text).ids for text in texts] != expected


@pytest.mark.parametrize(
    ("arguments", "repo"),
    [(None, "FacebookAI/xlm-roberta-large"), ({"base_model": "acme/tiny"}, "acme/tiny")],
)
def test_colbert_x_is_known_by_its_rows(originals, dnn, arguments, repo):
    fetch = {repo: originals / "colbert-x/base"}.__getitem__
    conversion = plan_conversion(dnn(arguments=arguments), Recipe(), fetch=fetch)
    assert conversion.origin == "ColBERT-X"
    assert b"acme" not in conversion.files["artifact.metadata"]


def test_other_added_rows_are_refused(originals, dnn):
    state = torch.load(originals / "colbert-x/colbert.dnn")["model_state_dict"]
    name = "roberta.embeddings.word_embeddings.weight"
    state[name] = state[name][:-1].clone()
    with pytest.raises(SourceError, match="word_embeddings"):
        hubport.inspect(
            dnn(model_state_dict=state), Recipe(tokenizer=(str(originals / "colbert-x/base"),))
        )


def test_plaid_x_adds_its_markers_to_a_base_tokenizer(originals, tmp_path, out):
    source = tmp_path / "source"
    shutil.copytree(
        originals / "plaid-x", source, ignore=shutil.ignore_patterns("*token*", "*.model")
    )
    recipe = Recipe(tokenizer=(str(originals / "colbert-x/base"),), verify=False)
    hubport.convert(source, out, recipe)
    assert_embeds_alike(out, originals, "plaid-x")


def test_a_checkpoint_of_an_unknown_release_warns_and_has_a_switch(originals, tmp_path, out):
    source = shutil.copytree(originals / "plaid-x", tmp_path / "source")
    (source / "artifact.metadata").write_text(json.dumps({"dim": 12}))
    [warning] = plan_conversion(source, Recipe()).warnings
    assert "--set marker_placeholder=true" in warning
    assert not plan_conversion(source, Recipe(set={"marker_placeholder": False})).warnings

    manifest = hubport.convert(source, out, Recipe(set={"marker_placeholder": True}))
    assert manifest.verdict == "passed"
    assert "marker_placeholder = True, which the user set" in manifest.model.unproved
    assert_embeds_alike(out, originals, "plaid-x")


def test_markers_that_become_unknown_warn(originals, tmp_path):
    source = shutil.copytree(originals / "plaid-x", tmp_path / "source")
    metadata = {"query_token_id": "[Q]", "marker_placeholder": False}
    (source / "artifact.metadata").write_text(json.dumps(metadata))
    [warning] = plan_conversion(source, Recipe()).warnings
    assert "<unk>" in warning
    assert "--set query_token_id=" in warning
    assert not plan_conversion(source, Recipe(set={"query_token_id": "[unused0]"})).warnings
