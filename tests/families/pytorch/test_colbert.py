"""Checkpoints that the real colbert-ai saved, converted and loaded in each library."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from sentence_transformers import MultiVectorEncoder
from tokenizers import Tokenizer
from transformers import AutoModel

import hubport
from benchmarks.harmless import IN_COLBERT
from hubport import Recipe
from hubport.errors import SourceError, UsageError
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import ParityError, run_original
from hubport.progress import SILENT
from hubport.reference.workers.recording import Output
from hubport.registry import plan_conversion
from hubport.targets.sentence_transformers.comparison import compare
from hubport.testing import check_family
from tests.families.pytorch.colbert_libraries import (
    COLBERT_AI,
    PYLATE,
    assert_embeds_alike,
    assert_library_embeds_alike,
)
from tests.tampering import editing_json, editing_weights, run_snippet

BACKBONES = ("bert", "electra", "roberta", "xlm-roberta", "deberta", "deberta-v2", "modernbert")
TARGET = Target("MultiVectorEncoder", library="sentence-transformers")
UNVERIFIED = Recipe(verify=False)
ST_CONFIG = "config_sentence_transformers.json"
METADATA = "artifact.metadata"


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


@pytest.mark.parametrize("library", [COLBERT_AI, PYLATE], ids=["colbert-ai", "PyLate"])
def test_other_libraries_load_it(originals, converted, tmp_path, library):
    assert_library_embeds_alike(library, originals, [converted / n for n in BACKBONES], tmp_path)


@pytest.mark.parametrize(
    "name", ["bert", "electra", "roberta", "xlm-roberta", "deberta-v2", "modernbert"]
)
def test_parity_passes(converted, recording_of, name):
    report = compare(converted / name, TARGET, lambda: recording_of(name))
    assert report.verdict == "passed", report.first_failure
    assert {"texts", "positions", "embedding rows", "vocabulary entries"} <= report.coverage.keys()


def test_a_thinned_recording_is_enough(converted, recording_of, monkeypatch):
    recording = recording_of("bert")
    for batch in recording.batches:
        for name, full in batch.outputs.items():
            thinned = Output(full.shape, full.rows[1::3], full.values[1::3])
            monkeypatch.setitem(batch.outputs, name, thinned)
    assert compare(converted / "bert", TARGET, lambda: recording).verdict == "passed"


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
        (METADATA, {"doc_maxlen": 180}, "colbert-ai's files"),
        (METADATA, {"query_token_id": "[unused2]"}, "colbert-ai's files"),
        (METADATA, {"similarity": "l2"}, "colbert-ai's files"),
        (METADATA, {"interaction": "flipr"}, "colbert-ai's files"),
        (METADATA, {"pool_factor": 2}, "colbert-ai's files"),
        ("config.json", {"position_embedding_type": "relative_key"}, "colbert-ai's files"),
        (ST_CONFIG, {"similarity_fn_name": "cosine"}, "PyLate's files"),
        (ST_CONFIG, {"query_prefix": "[unused0] "}, "PyLate's files"),
        ("sentence_bert_config.json", {"max_seq_length": 64}, "PyLate's files"),
        ("tokenizer_config.json", {"model_max_length": 64}, "tokenizer config"),
        ("config.json", {"similarity": "l2"}, "config"),
        ("config.json", {"hidden_dropout_prob": 0.5}, "config"),
        ("config.json", {"dtype": "float16"}, "dtype"),
    ],
)
def test_a_wrong_setting_fails(converted, recording_of, out, file, fault, caught_by):
    with editing_json(shutil.copytree(converted / "bert", out) / file) as settings:
        settings.update(fault)
    report = compare(out, TARGET, lambda: recording_of("bert"))
    assert report.first_failure.name == caught_by


@pytest.mark.parametrize(
    ("tensor", "caught_by"),
    [
        ("embeddings.position_embeddings.weight", "embedding tables"),
        ("embeddings.token_type_embeddings.weight", "embedding tables"),
        ("pooler.dense.bias", "pooler output"),
    ],
)
def test_a_row_that_no_text_reaches_is_compared(converted, recording_of, out, tensor, caught_by):
    with editing_weights(shutil.copytree(converted / "bert", out)) as tensors:
        tensors[f"bert.{tensor}"][-1] = 0
    recording = recording_of("bert")
    assert compare(out, TARGET, lambda: recording).first_failure.name == caught_by
    assert compare(out, TARGET, lambda: replace(recording, format_version=1)).verdict == "passed"


def test_overflow_in_the_dtype_that_was_asked_for_fails(source, out):
    with editing_weights(source) as tensors:
        tensors["bert.encoder.layer.0.intermediate.dense.weight"] *= 1e3
        tensors["bert.encoder.layer.0.output.dense.weight"] *= 1e3
    with pytest.raises(ParityError, match="as float16, the embeddings hold NaN"):
        hubport.convert(source, out, Recipe(dtype="float16"))


def test_what_saving_loses_fails(converted, recording_of, monkeypatch):
    save = MultiVectorEncoder.save_pretrained

    def save_without_prompts(model, path, **options):
        save(model, path, **options)
        with editing_json(Path(path, ST_CONFIG)) as config:
            del config["prompts"]

    monkeypatch.setattr(MultiVectorEncoder, "save_pretrained", save_without_prompts)
    report = compare(converted / "bert", TARGET, lambda: recording_of("bert"))
    assert report.first_failure.name == "save and reload"


def test_the_reference_keeps_the_checkpoints_own_config(source, out):
    with pytest.raises(ParityError, match="query embeddings") as failure:
        hubport.convert(source, out, Recipe(set={"num_attention_heads": 4}))
    assert any("num_attention_heads = 4" in each for each in failure.value.model.unproved)


def test_roberta_takes_the_placeholder_of_older_releases(originals, out):
    assert any(
        "older colbert-ai" in each for each in hubport.inspect(originals / "roberta").warnings
    )
    recipe = Recipe(set={"marker_placeholder": True})
    assert hubport.convert(originals / "roberta", out, recipe).verdict == "passed"
    model = MultiVectorEncoder(str(out), device="cpu")
    tokens = model.tokenizer.tokenize(model.prompts["query"] + "the")
    assert tokens == ["[Q]", "Ġthe"]


@pytest.mark.parametrize("name", ["bert", "electra"])
def test_wordpiece_needs_no_warning(originals, name):
    assert not hubport.inspect(originals / name).warnings


@pytest.mark.parametrize(
    ("copy", "caught_by"), [("1_Dense", "query embeddings"), (".", "colbert-ai's files")]
)
def test_a_wrong_projection_fails(converted, recording_of, out, copy, caught_by):
    with editing_weights(shutil.copytree(converted / "bert", out) / copy) as tensors:
        tensors["linear.weight"][0] *= 1.01
    assert compare(out, TARGET, lambda: recording_of("bert")).first_failure.name == caught_by


def test_a_dnn_passes_with_v1_defaults_and_narrower_weights(originals, out):
    base = str(originals / "v1-base")
    recipe = Recipe(tokenizer=(base,), dtype="bfloat16", set={"query_maxlen": 20})
    manifest = hubport.convert(originals / "v1", out, recipe)
    assert manifest.verdict == "passed"
    assert hubport.verify(out).report.verdict == "passed"
    assert manifest.parity.rounding_drift > 0
    assert manifest.model.config["query_maxlen"].origin == "user"
    assert "query_maxlen = 20, which the user set: the original has 24" in manifest.model.unproved
    assert any("config and tokenizer of the base" in each for each in manifest.model.unproved)
    assert {"doc_maxlen": 180, "mask_punctuation": False}.items() <= manifest.model.assumed.items()
    assert {"triples", "optimizer_state_dict"} <= set(manifest.model.left_out)
    assert_nothing_leaks(out)
    assert len(run_snippet((out / "README.md").read_text(), out).splitlines()) == 3


def test_matches_colbert_ai_and_the_card_ranks_documents(originals, tmp_path):
    checked = check_family(originals / "bert", tmp_path, harmless=IN_COLBERT)
    scores = [float(line.split()[0]) for line in checked.printed.splitlines()]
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
    assert rebuilt.encode(*probes.PAIRS[0]).ids == saved.encode(*probes.PAIRS[0]).ids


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
    assert any(repo in entry for entry in conversion.doubts())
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
    assert any(repo in entry for entry in plan_conversion(source, Recipe(), fetch=fetch).doubts())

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


def test_a_dnn_imports_no_family_of_another_framework(originals):
    script = (
        "import sys, hubport; "
        "hubport.inspect(sys.argv[1], hubport.Recipe(tokenizer=sys.argv[2:])); "
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, originals / "v1/colbert.dnn", originals / "bert"]

    imported = subprocess.check_output(command, text=True).split()

    assert "hubport.families.pytorch.colbert" in imported
    assert not {f"hubport.families.{each}" for each in ("fairseq", "keras", "tf1")} & set(imported)
