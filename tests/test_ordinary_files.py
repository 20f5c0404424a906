"""Files as people have them: saved by any editor, kept in any place, of another size."""

import gc
import json
import os
import shutil
import subprocess
import sys

import pytest
from transformers import AutoTokenizer

from hubport import Project, Recipe, SourceError, convert, inspect
from hubport.manifest import sha256_of
from hubport.pipeline.converting import convert_in_place
from hubport.registry import plan_conversion
from tests.ordinary_sources import (
    HABITS,
    VOCABULARIES,
    WORDS,
    as_hub_cache,
    files_in,
    lengthen,
    make_source,
    read_lines,
    resave,
    write_lines,
)

UNVERIFIED = Recipe(verify=False)
ODD_FOLDER = "mes modèles [東京]"
ODD_SPACES = ["a\u2028b", "\x85", "\xa0", "\u2028"]


@pytest.fixture
def source_of(forged, tmp_path):
    return lambda origin: make_source(forged, origin, tmp_path / "source")


def cleaned_files(model):
    return {note.split()[0] for note in model.notes if "cleaned copy" in note}


def ids_of(folder, text):
    return AutoTokenizer.from_pretrained(folder)(text, add_special_tokens=False).input_ids


@pytest.mark.parametrize("origin", VOCABULARIES)
def test_the_result_is_that_of_clean_files(source_of, tmp_path, out, origin):
    source = source_of(origin)
    clean = convert(source, out, UNVERIFIED)
    assert (clean.model.has_tokenizer, cleaned_files(clean.model)) == (True, set())

    for habit in HABITS:
        folder = resave(shutil.copytree(source, tmp_path / habit), habit)
        manifest = convert(folder, out, UNVERIFIED)

        assert manifest.files == clean.files, habit
        assert manifest.sources.keys() == clean.sources.keys()
        assert set(manifest.sources.values()) <= set(map(sha256_of, files_in(folder)))


@pytest.mark.parametrize(
    ("origin", "habit", "noted"),
    [
        ("roberta", "crlf", set()),
        ("roberta", "bom", {"dict.txt", "encoder.json", "vocab.bpe"}),
        ("roberta", "blank lines", {"dict.txt", "vocab.bpe"}),
        ("roberta", "no final newline", {"vocab.bpe"}),
        ("translation", "bom", {"dict.de.txt", "dict.en.txt", "order.txt"}),
        ("tf1-bert", "blank lines", {"vocab.txt"}),
        ("tf1-bert", "no final newline", set()),
    ],
)
def test_a_note_names_what_the_original_would_misread(source_of, origin, habit, noted):
    assert cleaned_files(inspect(resave(source_of(origin), habit))) == noted


def test_the_references_copies_last_as_long_as_the_conversion(source_of):
    source = source_of("colbert")
    vocabulary = (source / "vocab.txt").read_bytes()
    conversion = plan_conversion(resave(source, "bom", "crlf"), Recipe())
    request = conversion.reference.request

    assert (request["tokenizer"] / "vocab.txt").read_bytes() == vocabulary
    assert request["metadata"].read_bytes().startswith(b"{")
    assert conversion.sources["vocab.txt"] == source / "vocab.txt"
    del conversion
    gc.collect()
    assert not request["tokenizer"].exists()


def test_copies_that_were_saved_differently_are_one_file(source_of):
    source = source_of("tf1-bert")
    content = (source / "vocab.txt").rename(source / "vocab-1.txt").read_bytes()
    (source / "vocab-2.txt").write_bytes(HABITS["crlf"](content))

    assert inspect(source).has_tokenizer


@pytest.mark.parametrize("habit", HABITS)
def test_hubport_yaml(tmp_path, habit):
    path = tmp_path / "hubport.yaml"
    content = "version: 1\nmodels:\n  acme/m:\n    from: modèle\n    labels: [é, b]\n".encode()
    path.write_bytes(HABITS[habit](content))

    job = Project.load(path).job("acme/m")

    assert (job.source, job.recipe.labels) == (str(tmp_path / "modèle"), ("é", "b"))


def test_fairseq_agrees_on_odd_symbols_in_an_untidy_dictionary(source_of, tmp_path, out):
    path = (source := source_of("words")) / "dict.txt"
    lines = read_lines(path)
    first, kept = lines[0].split()[0], lines[9].split()[0]
    lines[1:6] = [*(f"{space} 1" for space in ODD_SPACES), f"{first} 1 #fairseq:overwrite"]
    write_lines(path, lines)
    resave(source, "blank lines", "crlf", "bom")

    assert convert(as_hub_cache(source, tmp_path / ODD_FOLDER), out).verdict == "passed"
    assert ids_of(out, f"{first} {kept}") == [4 + 5, 4 + 9]


@pytest.mark.parametrize("origin", ["tf1-bert", "pytorch"])
def test_the_original_agrees_on_odd_tokens_in_an_untidy_vocabulary(
    source_of, tmp_path, out, origin
):
    path = (source := source_of(origin)) / "vocab.txt"
    lines = read_lines(path)
    lines[6:11] = [*ODD_SPACES, "j"]
    write_lines(path, lines)
    resave(source, "blank lines", "crlf", "bom")

    assert convert(as_hub_cache(source, tmp_path / ODD_FOLDER), out).verdict == "passed"
    assert ids_of(out, "j the") == [lines.index("j", 11), lines.index("the")]


@pytest.mark.parametrize("space", ODD_SPACES[1:])
def test_a_last_token_that_looks_blank_is_kept(source_of, out, space):
    write_lines((source := source_of("pytorch")) / "vocab.txt", [*WORDS, space, ""])
    convert(source, out, UNVERIFIED)

    assert read_lines(out / "vocab.txt") == [*WORDS, space]


def test_a_blank_line_before_added_tokens_keeps_its_id(source_of, out):
    write_lines((source := source_of("pytorch")) / "vocab.txt", [*WORDS, "", ""])
    (source / "added_tokens.json").write_text(json.dumps({"new": len(WORDS) + 1}))
    convert(source, out, UNVERIFIED)

    assert ids_of(out, "new") == [len(WORDS) + 1]


def test_a_blank_line_that_moves_the_ids_after_it_is_named(source_of):
    write_lines((source := source_of("pytorch")) / "vocab.txt", [*WORDS[:7], "", *WORDS[7:]])

    assert any(note.startswith("Line 8 of vocab.txt is blank") for note in inspect(source).notes)


@pytest.mark.parametrize("origin", ["tf1-bert", "colbert", "pytorch"])
def test_another_encoding_is_refused(source_of, origin):
    path = (source := source_of(origin)) / "vocab.txt"
    path.write_bytes("\n".join([*WORDS[:6], "café"]).encode("cp1252"))

    with pytest.raises(SourceError, match=r"vocab\.txt, line 7: not UTF-8"):
        inspect(source)


@pytest.mark.parametrize("name", ["vocab.bpe", "label/dict.txt"])
def test_a_file_with_nothing_left_is_refused(source_of, name):
    ((source := source_of("roberta")) / name).write_bytes(HABITS["bom"](b"\r\n"))

    with pytest.raises(SourceError, match=f"{name} is empty"):
        inspect(source)


@pytest.mark.parametrize("origin", VOCABULARIES)
def test_a_read_only_hub_cache_under_an_odd_name(source_of, tmp_path, origin):
    def times():
        return {path: path.lstat().st_mtime_ns for path in cache.rglob("*")}

    source, cache = resave(source_of(origin), "bom"), tmp_path / ODD_FOLDER / "cache"
    snapshot, before = as_hub_cache(source, cache), times()

    linked = convert(snapshot, cache.with_name("sortie é"), UNVERIFIED)
    plain = convert(source, tmp_path / "out", UNVERIFIED)

    assert (linked.files, linked.sources) == (plain.files, plain.sources)
    assert times() == before  # root may write anywhere


@pytest.mark.parametrize(
    "locale",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        {"PYTHONIOENCODING": "latin-1"},
    ],
    ids=["C", "Latin-1"],
)
def test_the_command_line_in_a_locale_that_is_not_utf8(roberta, tmp_path, locale):
    arguments = [roberta / "classifier", out := tmp_path / "東京", "--labels=é,東,c", "--no-verify"]
    command = [sys.executable, "-m", "hubport", "convert", *arguments]

    run = subprocess.run(command, env=os.environ | locale, capture_output=True)

    assert run.returncode == 0, run.stderr
    assert list(json.loads((out / "config.json").read_bytes())["label2id"]) == ["é", "東", "c"]


def test_a_repo_keeps_no_file_that_would_be_misread(source_of, hub, out):
    convert(source := source_of("keras"), out, UNVERIFIED)
    files = {path.name: path.read_bytes() for path in resave(source, "bom").iterdir()}
    hub.seed("acme/bert", files)

    manifest = convert_in_place("acme/bert", out.with_name("in-place"), UNVERIFIED)

    assert manifest.kept == []
    assert manifest.files["vocab.txt"] == sha256_of(out / "vocab.txt")


@pytest.mark.parametrize(
    ("task", "architecture", "is_kept"),
    [("fill-mask", "BertForPreTraining", True), ("feature-extraction", "BertModel", False)],
)
def test_a_repo_keeps_no_config_that_names_another_head(
    source_of, hub, out, task, architecture, is_kept
):
    hub.seed("acme/bert", {path.name: path.read_bytes() for path in source_of("keras").iterdir()})

    manifest = convert_in_place("acme/bert", out, Recipe(task=task, verify=False))

    assert json.loads((out / "config.json").read_bytes())["architectures"] == [architecture]
    assert ("config.json" in manifest.kept) is is_kept


def test_a_locale_that_is_not_utf8(example, tmp_path):
    source = shutil.copytree(example, tmp_path / ODD_FOLDER)
    (source / "model.pt").rename(source / "modèle.pt")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    script = "import sys, hubport; hubport.convert(*sys.argv[1:])"
    command = [sys.executable, "-c", script, resave(source, "bom"), out := tmp_path / "é"]

    run = subprocess.run(command, env=os.environ | ascii_only, capture_output=True)

    assert run.returncode == 0, run.stderr
    manifest = json.loads((out / "hubport.json").read_bytes())
    assert (manifest["verdict"], "modèle.pt" in manifest["sources"]) == ("passed", True)


@pytest.mark.parametrize("origin", VOCABULARIES)
def test_a_vocabulary_longer_than_the_embedding(source_of, cli, out, origin):
    lengthen((source := source_of(origin)) / VOCABULARIES[origin])

    run = cli("convert", source, out, "--json")

    assert (run.status, run.stderr.count("error:"), out.exists()) == (3, 1, False)
    if origin.startswith("colbert"):  # its markers are tokens
        assert "name the right vocabulary file with --tokenizer" in run.json["error"]["hint"]
    else:
        assert "--tokenizer none" in run.json["error"]["hint"]
        assert cli("convert", source, out, "--tokenizer", "none", "--no-verify").status == 0


@pytest.mark.parametrize("origin", ["tf1-bert", "saved-model", "keras", "colbert", "pytorch"])
def test_a_vocabulary_shorter_than_the_embedding(source_of, out, origin):
    path = (source := source_of(origin)) / VOCABULARIES[origin]
    write_lines(path, lines := read_lines(path)[:-3])
    convert(source, out, UNVERIFIED)

    ids = AutoTokenizer.from_pretrained(out).get_vocab()
    assert ids == {token: index for index, token in enumerate(lines)}


@pytest.mark.parametrize("origin", ["words", "translation", "language-model", "speech"])
def test_a_fairseq_dictionary_that_lacks_more_than_padding_is_refused(source_of, origin):
    path = (source := source_of(origin)) / VOCABULARIES[origin]
    write_lines(path, read_lines(path)[9:])

    with pytest.raises(SourceError, match=r"another model's dictionary.*--tokenizer none"):
        inspect(source)
