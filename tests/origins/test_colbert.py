"""Checkpoints that the real colbert-ai saved, converted and loaded in each library."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import MultiVectorEncoder
from tokenizers import Tokenizer
from transformers import AutoModel

import hubport
from hubport import Recipe
from hubport.errors import SourceError, UsageError
from hubport.origins.recognise import plan_conversion
from hubport.parity import probes
from hubport.parity.colbert import compare_colbert
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import run_original
from hubport.progress import SILENT
from hubport.reference.workers.devices import Device
from hubport.reference.workers.recording import Output
from tests.conftest import ROOT
from tests.tampering import editing_json, editing_weights, run_snippet

BACKBONES = ("bert", "electra", "roberta", "xlm-roberta", "deberta", "deberta-v2")
UNVERIFIED = Recipe(verify=False)
ST_CONFIG = "config_sentence_transformers.json"
PYLATE_PYTHON = os.environ.get("HUBPORT_TEST_PYLATE_PYTHON")
PYLATE_SCRIPT = """
import json, pathlib, sys, numpy
from pylate.models import ColBERT
texts, out, *folders = map(pathlib.Path, sys.argv[1:])
vectors = {}
for folder in folders:
    model = ColBERT(str(folder), device="cpu")
    for side, each in zip(("query", "document"), json.loads(texts.read_bytes()).values()):
        for n, rows in enumerate(model.encode(each, is_query=side == "query")):
            vectors[f"{folder.name}/{side}.{n}"] = rows
numpy.savez(out, **vectors)
"""


@pytest.fixture(scope="module")
def originals(forged):
    return forged("colbert_models")


@pytest.fixture(scope="module")
def converted(originals, tmp_path_factory):
    home = tmp_path_factory.mktemp("converted")
    for name in BACKBONES:
        hubport.convert(originals / name, home / name, UNVERIFIED)
    return home


@pytest.fixture(scope="module")
def recording_of(originals):
    @cache
    def recording_of(name):
        with run_original(plan(originals / name, Recipe()), SILENT) as original:
            return original.recording

    return recording_of


@pytest.fixture
def source(originals, tmp_path):
    return shutil.copytree(originals / "bert", tmp_path / "source")


@pytest.fixture
def dnn(originals, tmp_path):
    """Saves the v1 checkpoint with other arguments."""

    def dnn(arguments):
        saved = torch.load(originals / "v1/colbert.dnn")
        torch.save(saved | {"arguments": arguments}, tmp_path / "colbert.dnn")
        return tmp_path / "colbert.dnn"

    return dnn


def assert_as_colbert_gave(vectors, originals, name):
    for key, expected in np.load(originals / f"{name}.npz").items():
        np.testing.assert_allclose(vectors[f"{name}/{key}"], expected, rtol=0, atol=1e-5)


def assert_embeds_alike(folder, originals, name):
    model = MultiVectorEncoder(str(folder), device="cpu")
    texts = json.loads((originals / "texts.json").read_bytes())
    sides = {
        "query": model.encode_query(texts["queries"]),
        "document": model.encode_document(texts["documents"]),
    }
    vectors = {f"{name}/{s}.{n}": v for s, each in sides.items() for n, v in enumerate(each)}
    assert_as_colbert_gave(vectors, originals, name)


def assert_library_embeds_alike(command, originals, converted, out):
    arguments = [originals / "texts.json", out, *(converted / name for name in BACKBONES)]
    run = subprocess.run([*command, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    for name in BACKBONES:
        assert_as_colbert_gave(np.load(out), originals, name)


def assert_nothing_leaks(folder):
    for file in filter(os.path.isfile, folder.rglob("*")):
        for private in (b"clinic", b"secret-sweep", b"/home", b"bases/", b"colbert_models"):
            assert private not in file.read_bytes().replace(b"\\/", b"/"), file.name


@pytest.mark.parametrize("name", BACKBONES)
def test_sentence_transformers_and_auto_model_load_it(originals, converted, name):
    assert_embeds_alike(converted / name, originals, name)
    assert_nothing_leaks(converted / name)
    _, loading = AutoModel.from_pretrained(converted / name, output_loading_info=True)
    assert not loading["missing_keys"]
    assert set(loading["unexpected_keys"]) == {"linear.weight"}


def test_colbert_ai_loads_it(originals, converted, tmp_path):
    command = [sys.executable, "-m", "forge.colbert_kit"]
    assert_library_embeds_alike(command, originals, converted, tmp_path / "vectors.npz")


@pytest.mark.skipif(not PYLATE_PYTHON, reason="HUBPORT_TEST_PYLATE_PYTHON names no Python")
def test_pylate_loads_it(originals, converted, tmp_path):
    command = [PYLATE_PYTHON, "-c", PYLATE_SCRIPT]
    assert_library_embeds_alike(command, originals, converted, tmp_path / "vectors.npz")


@pytest.mark.parametrize("name", ["bert", "electra", "roberta", "xlm-roberta", "deberta-v2"])
def test_parity_passes(converted, recording_of, name):
    report = compare_colbert(converted / name, lambda: recording_of(name))
    assert report.verdict == "passed", report.first_failure


def test_only_the_longest_texts_wait_for_the_original(converted, recording_of):
    recording = recording_of("bert")
    encode = MultiVectorEncoder.encode
    with mock.patch.object(MultiVectorEncoder, "encode", autospec=True, side_effect=encode) as spy:

        def original():
            spy.reset_mock()
            return recording

        compare_colbert(converted / "bert", original, Device("cpu"))

    assert spy.call_count == 2  # one query and one document


def test_a_recording_is_judged_on_its_own_texts(converted, recording_of, monkeypatch):
    recording = recording_of("bert")
    monkeypatch.setattr("hubport.parity.colbert.TEXTS", probes.TEXTS[::-1])
    assert compare_colbert(converted / "bert", lambda: recording).verdict == "passed"


def test_a_thinned_recording_is_enough(converted, recording_of, monkeypatch):
    recording = recording_of("bert")
    for batch in recording.batches:
        for name, full in batch.outputs.items():
            thinned = Output(full.shape, full.rows[1::3], full.values[1::3])
            monkeypatch.setitem(batch.outputs, name, thinned)
    assert compare_colbert(converted / "bert", lambda: recording).verdict == "passed"


@pytest.mark.parametrize(
    ("file", "fault", "caught_by"),
    [
        (ST_CONFIG, {"query_prefix": "[unused1]"}, "query ids"),
        (ST_CONFIG, {"document_prefix": "[unused2]"}, "document ids"),
        (ST_CONFIG, {"skiplist_words": [".", ","]}, "document ids"),
        (ST_CONFIG, {"query_length": 31}, "query ids"),
        (ST_CONFIG, {"document_length": 180}, "document ids"),
        (ST_CONFIG, {"attend_to_expansion_tokens": True}, "query ids"),
        ("config.json", {"hidden_act": "gelu_new"}, "query embeddings"),
        ("artifact.metadata", {"doc_maxlen": 180}, "colbert-ai's files"),
        ("artifact.metadata", {"query_token_id": "[unused2]"}, "colbert-ai's files"),
    ],
)
def test_a_wrong_setting_fails(converted, recording_of, out, file, fault, caught_by):
    with editing_json(shutil.copytree(converted / "bert", out) / file) as settings:
        settings.update(fault)
    assert compare_colbert(out, lambda: recording_of("bert")).first_failure.name == caught_by


@pytest.mark.parametrize(
    ("copy", "caught_by"), [("1_Dense", "query embeddings"), (".", "colbert-ai's files")]
)
def test_a_wrong_projection_fails(converted, recording_of, out, copy, caught_by):
    with editing_weights(shutil.copytree(converted / "bert", out) / copy) as tensors:
        tensors["linear.weight"][0] *= 1.01
    assert compare_colbert(out, lambda: recording_of("bert")).first_failure.name == caught_by


def test_a_dnn_passes_with_v1_defaults_and_narrower_weights(originals, out):
    base = str(originals / "v1-base")
    recipe = Recipe(tokenizer=(base,), dtype="bfloat16", set={"query_maxlen": 20})
    manifest = hubport.convert(originals / "v1", out, recipe)
    assert manifest.verdict == "passed"
    assert hubport.verify(out).report.verdict == "passed"
    assert manifest.parity.rounding_drift > 0
    assert manifest.model.config["query_maxlen"].origin == "user"
    assert {"doc_maxlen": 180, "mask_punctuation": False}.items() <= manifest.model.assumed.items()
    assert {"triples", "optimizer_state_dict"} <= set(manifest.model.left_out)
    assert_nothing_leaks(out)
    assert len(run_snippet((out / "README.md").read_text(), out).splitlines()) == 3


def test_the_card_ranks_documents(converted):
    printed = run_snippet((converted / "bert/README.md").read_text(), converted / "bert")
    scores = [float(line.split()[0]) for line in printed.splitlines()]
    assert scores[0] > scores[1] > scores[2]


def test_a_bin_without_metadata_or_architecture_gets_v2_defaults(originals, source, out):
    torch.save(load_file(source / "model.safetensors"), source / "pytorch_model.bin")
    (source / "model.safetensors").unlink()
    (source / "artifact.metadata").unlink()
    with editing_json(source / "config.json") as config:
        config["architectures"] = ["BertModel"]
    assumed = hubport.convert(source, out, UNVERIFIED).model.assumed
    assert {"doc_maxlen": 220, "mask_punctuation": True}.items() <= assumed.items()
    assert_embeds_alike(out, originals, "bert")


@pytest.mark.parametrize("name", ["bert", "roberta", "xlm-roberta", "deberta-v2"])
def test_a_tokenizer_is_rebuilt_from_its_vocabulary(originals, converted, tmp_path, name):
    source = shutil.copytree(originals / name, tmp_path / name)
    (source / "tokenizer.json").unlink()
    rebuilt = Tokenizer.from_buffer(plan_conversion(source, Recipe()).files["tokenizer.json"])
    saved = Tokenizer.from_file(str(converted / name / "tokenizer.json"))
    for text in probes.TEXTS:
        assert rebuilt.encode(text).ids == saved.encode(text).ids, text


def test_a_converted_folder_converts_to_the_same_files(converted, out):
    again = hubport.convert(converted / "xlm-roberta", out, UNVERIFIED)
    assert again.files == json.loads((converted / "xlm-roberta/hubport.json").read_bytes())["files"]


@pytest.mark.parametrize(
    ("arguments", "repo"),
    [(None, "google-bert/bert-base-uncased"), ({"model": "acme/tiny"}, "acme/tiny")],
)
def test_the_base_model_is_fetched_and_unproved(originals, dnn, arguments, repo):
    fetch = {repo: originals / "v1-base"}.__getitem__
    conversion = plan_conversion(dnn(arguments), Recipe(), fetch=fetch)
    assert any(repo in entry for entry in conversion.unproved)
    assert conversion.settings.recorded["num_attention_heads"].origin == "assumed"


@pytest.mark.parametrize(
    ("checkpoint", "loaded_from", "repo"),
    [("acme/start", "acme/older", "acme/start"), ("/runs/1", "acme/older", "acme/older")],
)
def test_a_missing_tokenizer_is_the_one_that_training_loaded(
    originals, source, checkpoint, loaded_from, repo
):
    for name in ("tokenizer.json", "vocab.txt"):
        (source / name).unlink()
    with editing_json(source / "artifact.metadata") as metadata:
        metadata.update(checkpoint=checkpoint, model_name="bert-base-uncased")
    with editing_json(source / "config.json") as config:
        config["_name_or_path"] = loaded_from
    fetch = {repo: originals / "bert"}.__getitem__
    assert any(repo in entry for entry in plan_conversion(source, Recipe(), fetch=fetch).unproved)

    with editing_json(source / "config.json") as config:
        config["vocab_size"] *= 4
    with pytest.raises(SourceError, match="the tokenizer has"):
        plan_conversion(source, Recipe(), fetch=fetch)


def test_a_vocabulary_of_another_tokenizer_class_is_refused(source):
    (source / "tokenizer.json").unlink()
    with editing_json(source / "tokenizer_config.json") as config:
        config["tokenizer_class"] = "BertJapaneseTokenizer"
    with pytest.raises(SourceError, match="BertJapaneseTokenizer"):
        hubport.inspect(source)


@pytest.mark.parametrize(
    ("written", "cause"),
    [("[CLS] ", r"has '\[CLS\] ', and .* whitespace"), ("<s>", r"lacks \[CLS")],
)
def test_a_special_token_that_cannot_be_found_is_explained(source, written, cause):
    (source / "tokenizer.json").unlink()
    vocabulary = source / "vocab.txt"
    vocabulary.write_bytes(vocabulary.read_bytes().replace(b"[CLS]", written.encode()))
    with pytest.raises(SourceError, match=cause):
        hubport.inspect(source)


def test_a_marker_that_is_a_word_is_unproved(source):
    unproved = plan_conversion(source, Recipe(set={"doc_token_id": "a"})).unproved
    assert any("'a' inside a word" in entry for entry in unproved)


def test_a_base_that_is_a_path_is_not_followed(originals, dnn):
    with pytest.raises(SourceError, match="--tokenizer") as refusal:
        plan_conversion(dnn({"model": str(originals / "v1-base")}), Recipe(), fetch=pytest.fail)
    assert "v1-base" not in str(refusal.value)


def test_faults_are_refused_together(source):
    tensors = load_file(source / "model.safetensors")
    tensors["linear.bias"] = tensors.pop("linear.weight")[:, 0].clone()
    save_file(tensors, source / "model.safetensors")
    with editing_json(source / "artifact.metadata") as metadata:
        metadata.update(interaction="flipr", doc_maxlen=300)
    with pytest.raises(SourceError) as refusal:
        hubport.inspect(source)
    for cause in ("linear.weight, is missing", "linear.bias", "flipr", "256 positions"):
        assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("config.json", {"auto_map": {"AutoModel": "code.Model"}}, "remote code"),
        ("config.json", {"model_type": "t5"}, "model_type t5"),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("config.json", {"vocab_size": 50}, "embeddings for 50"),
        ("artifact.metadata", {"dim": 128}, "12 rows"),
        ("artifact.metadata", {"doc_maxlen": "long"}, "--set doc_maxlen"),
    ],
)
def test_refusals(source, file, change, cause):
    with editing_json(source / file) as settings:
        settings.update(change)
    with pytest.raises(SourceError, match=cause):
        hubport.inspect(source)


def test_it_cannot_go_without_a_tokenizer(source):
    with pytest.raises(UsageError, match="markers"):
        hubport.inspect(source, Recipe(tokenizer=("none",)))


def test_converting_imports_no_framework(source, out):
    script = (
        "import sys, hubport; hubport.convert(*sys.argv[1:], hubport.Recipe(verify=False)); "
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, source, out]).returncode == 0


def test_a_dnn_imports_nothing_that_only_other_origins_need(originals):
    script = (
        "import sys, hubport; "
        "hubport.inspect(sys.argv[1], hubport.Recipe(tokenizer=sys.argv[2:])); "
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, originals / "v1/colbert.dnn", originals / "bert"]

    imported = subprocess.check_output(command, text=True).split()

    assert "hubport.origins.colbert" in imported
    assert not {"hubport.origins.fairseq.roberta", "sentencepiece"} & set(imported)
