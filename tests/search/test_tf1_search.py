import dataclasses
import re
import shutil
from unittest.mock import patch

import pytest

from hubport import ParityError, Recipe, SourceError, UsageError, convert, inspect
from hubport.formats.tf_bundle import read_bundle
from hubport.registry import open_search
from hubport.search.by_use import match_by_use
from hubport.search.trace import steps_of

ATTENTION = "bert/encoder/layer_1/attention/self"


@pytest.fixture(scope="module")
def renamed(forged):
    return forged("tf1_renamed")


@pytest.fixture
def without_graph(renamed, tmp_path):
    return shutil.copytree(
        renamed / "bert/1", tmp_path / "source", ignore=shutil.ignore_patterns("*.meta")
    )


def with_tensors(folder, change):
    bundle = read_bundle(folder / "model.ckpt")
    bundle = dataclasses.replace(bundle, tensors=change(bundle.tensors))
    return patch("hubport.formats.tf_bundle.read_bundle", return_value=bundle)


def replacing(*pairs):
    def rename(name):
        for old, new in pairs:
            name = name.replace(old, new)
        return name

    return lambda tensors: {rename(name): tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize("seed", ["1", "2"])
@pytest.mark.parametrize(
    ("model", "family", "part"),
    [
        ("bert", "bert", None),
        ("key-first", "bert", None),
        ("albert", "albert", None),
        ("electra", "electra", None),
        ("electra", "electra", "generator"),
    ],
)
def test_random_names_give_the_same_tensors(renamed, tensors_of, model, family, part, seed):
    found = tensors_of(renamed / model / seed, as_family=family, part=part)
    assert found == tensors_of(renamed / model / "original", part=part)


@pytest.mark.parametrize("family", ["bert", "albert", "electra"])
def test_the_refusal_names_the_nearest_family(renamed, family):
    with pytest.raises(SourceError, match=f"unknown architecture.*try --as {family};"):
        inspect(renamed / family / "1")


def test_the_match_is_proved_against_the_graph(renamed, out):
    manifest = convert(renamed / "bert/1", out, Recipe(as_family="bert"))
    assert manifest.verdict == "passed"
    assert manifest.parity.reference.startswith("the checkpoint's own graph")


def test_a_wrong_match_fails_parity(renamed, out):
    search = open_search(renamed / "bert/1", Recipe())
    stored = {new: old for old, new in search.match(search.family_called("bert")).names.items()}
    swapped = {
        stored[f"{ATTENTION}/{old}/{part}"]: f"{ATTENTION}/{new}/{part}"
        for old, new in (("query", "key"), ("key", "query"))
        for part in ("kernel", "bias")
    }
    with pytest.raises(ParityError, match="at layer 2"):
        convert(renamed / "bert/1", out, Recipe(as_family="bert", rename=swapped))


def test_parity_decides_what_the_graph_leaves_open(renamed, out, tmp_path):
    source, recipe = renamed / "computed-axes/1", Recipe(as_family="bert")
    with pytest.raises(SourceError, match=r"(?s)which is the query.*tries all 2 answers"):
        inspect(source, recipe)
    with pytest.raises(SourceError, match="which is the query"):
        convert(source, out, Recipe(as_family="bert", verify=False))

    manifest = convert(source, out, recipe)
    convert(renamed / "computed-axes/original", tmp_path / "usual", Recipe(verify=False))
    weights = "model.safetensors"
    assert (out / weights).read_bytes() == (tmp_path / "usual" / weights).read_bytes()
    assert any(note.startswith("Parity chose") for note in manifest.model.notes)
    assert inspect(source, Recipe(**manifest.model.flags)).task == "text-classification"


def test_without_a_graph_telling_names_and_shapes_suffice(tf1_checkpoint, tensors_of):
    source = tf1_checkpoint("bert-no-meta")
    usual = tensors_of(source)
    pairs = [("encoder/layer_", "tower/block"), ("self/query", "q"), ("self/key", "k")]
    pairs += [("self/value", "v"), ("attention/output", "attention/mix"), ("intermediate", "big")]
    with with_tensors(source, replacing(*pairs, ("word_embeddings", "vocab"))):
        assert tensors_of(source, as_family="bert") == usual
        unproved = inspect(source, Recipe(as_family="bert")).unproved
    assert any("renamed" in doubt for doubt in unproved)


def test_without_a_graph_a_doubt_is_refused_and_listed(tf1_checkpoint):
    source = tf1_checkpoint("bert-no-meta")
    changed = with_tensors(source, replacing(("query", "first"), ("key", "second")))
    with changed, pytest.raises(SourceError) as refusal:
        inspect(source, Recipe(as_family="bert"))
    assert f"which is query or key: {ATTENTION}/first/kernel, {ATTENTION}/second" in str(
        refusal.value
    )
    assert ".meta" in refusal.value.hint


def test_an_extra_tensor_is_refused_with_the_drop_to_try(renamed, tensors_of):
    source = renamed / "bert/1"
    usual = tensors_of(source, as_family="bert")
    with with_tensors(source, lambda old: {**old, "extra/gate": next(iter(old.values()))}):
        with pytest.raises(SourceError, match=r"(?s)extra/gate.*--drop"):
            inspect(source, Recipe(as_family="bert"))
        assert tensors_of(source, as_family="bert", drop=["extra"]) == usual


def test_an_unknown_family_lists_those_of_the_framework(renamed):
    with pytest.raises(UsageError, match=r"--as roberta: .*one of albert, .*gpt2"):
        inspect(renamed / "bert/1", Recipe(as_family="roberta"))


def test_as_overrules_the_recognition(renamed, tf1_checkpoint):
    assert inspect(tf1_checkpoint("bert-bare")).origin == "TensorFlow BERT"
    recipe = Recipe(as_family="electra", drop=["bert/pooler"])
    assert inspect(tf1_checkpoint("bert-bare"), recipe).origin == "TensorFlow ELECTRA"


def test_map_writes_a_file_that_needs_no_graph(renamed, without_graph, tensors_of, cli, tmp_path):
    file = tmp_path / "mapping.yaml"
    run = cli("map", renamed / "bert/1", "--as", "bert", "--output", file, "--json")
    assert (run.json["renamed"], run.json["doubts"], run.json["refusal"]) == (46, [], None)
    assert tensors_of(without_graph, mapping=file) == tensors_of(renamed / "bert/original")

    again = cli("map", renamed / "bert/1", "--as", "bert", "--output", file)
    assert again.status == 2
    assert "exists" in again.stderr


@pytest.mark.parametrize("others", [[], [("encoder", "stack")]])
def test_map_leaves_its_doubts_as_comments(tf1_checkpoint, tensors_of, cli, tmp_path, others):
    source, file = tf1_checkpoint("bert-no-meta"), tmp_path / "mapping.yaml"
    usual = tensors_of(source)
    with with_tensors(source, replacing(("query", "first"), ("key", "second"), *others)):
        assert cli("map", source, "--as", "bert", "--output", file).status == 0
        assert "Doubt: which is query or key?" in file.read_text()
        with pytest.raises(SourceError, match="which is query or key"):
            tensors_of(source, mapping=file)

        file.write_text(re.sub(r'# (?= *"|rename:|  # )', "", file.read_text()))
        assert tensors_of(source, mapping=file) == usual


def test_layers_that_share_only_some_weights_are_not_matched_as_a_group(renamed):
    search = open_search(renamed / "albert/original", Recipe())
    shapes = {name: tensor.shape for name, tensor in search.checkpoint.tensors.items()}
    steps = steps_of(search.checkpoint.operations(search.draft), shapes)
    assert match_by_use(steps, shapes, search.family_called("albert").layout)
    assert match_by_use(steps, shapes, search.family_called("bert").layout) is None

    norm = [step for step in steps if step.kind == "norm"][1]
    norm.weight = ["a gain that no other turn of this layer has"]
    assert match_by_use(steps, shapes, search.family_called("albert").layout) is None
