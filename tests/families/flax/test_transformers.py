import shutil

import msgpack
import pytest
import torch
from safetensors.torch import load_file

import hubport
from benchmarks.keras_sweep import judge, sweep
from forge import flax_models
from forge.flax_variants import VARIANTS
from hubport.errors import SourceError, UsageError
from hubport.hub.download import find_original, source_files
from hubport.parity.target import Target
from hubport.recipe import Recipe
from hubport.sources.finding import find_checkpoint
from hubport.testing import check_family
from tests.tampering import editing_json, editing_weights

WEIGHTS, INDEX = "flax_model.msgpack", "flax_model.msgpack.index.json"
REPO = "acme/model"


@pytest.fixture(scope="module")
def made(forged):
    return forged("flax_variants")


@pytest.fixture
def copy_of(made, tmp_path):
    return lambda name: shutil.copytree(made / name, tmp_path / name)


def converted(source, out, **flags):
    hubport.convert(source, out, Recipe(verify=False, **flags))
    return load_file(out / "model.safetensors")


def edit_tree(source, edit):
    edit(tree := msgpack.unpackb((source / WEIGHTS).read_bytes()))
    (source / WEIGHTS).write_bytes(msgpack.packb(tree))
    return source


def test_it_conforms(made, tmp_path):
    check_family(made / "bert", tmp_path)


def test_families_match_flax_and_a_planted_fault_does_not(made, tmp_path):
    sources = {name: made / name for name in (*VARIANTS, "sharded")}
    results = sweep(sources, tmp_path, flax_models)
    assert {name: r.detail for name, r in results.items() if r.verdict != "passed"} == {}

    with editing_weights(tmp_path / "sharded/converted") as tensors:
        name = "bert.encoder.layer.1.attention.self.query.weight"
        tensors[name] = tensors[name].T.contiguous()
    result = judge(tmp_path / "sharded", Target("AutoModelForMaskedLM"))

    assert (result.verdict, result.detail.partition(":")[0]) == ("failed", "layer 2")


@pytest.mark.parametrize("name", ["sharded", "bfloat16"])
def test_every_way_of_saving_gives_the_same_tensors(made, tmp_path, name):
    shards = [path.read_bytes() for path in (made / "sharded").glob("*.msgpack")]
    assert len(shards) > 1
    assert b"__msgpack_chunked_array__" in b"".join(shards)

    ours, whole = (converted(made / each, tmp_path / each) for each in (name, "bert"))

    torch.testing.assert_close(ours, whole, rtol=0, atol=0, check_dtype=False)


def test_an_index_must_agree_with_its_shards(copy_of):
    with editing_json((source := copy_of("sharded")) / INDEX) as index:
        del index["weight_map"]["cls/predictions/bias"]

    with pytest.raises(SourceError, match="disagree on where cls/predictions/bias is"):
        hubport.inspect(source)


def test_an_untied_output_layer_is_never_taken_from_the_embedding(copy_of):
    with pytest.raises(SourceError, match=r"lacks: lm_head\.weight"):
        hubport.inspect(edit_tree(copy_of("t5"), lambda tree: tree.pop("lm_head")))


def test_a_stored_output_layer_is_dropped_if_flax_would_not_read_it(copy_of, out):
    with editing_json((source := copy_of("t5")) / "config.json") as config:
        config["tie_word_embeddings"] = True

    assert "lm_head.weight" not in converted(source, out)


def test_a_renamed_tensor_reaches_the_original_too(copy_of, out, cli):
    source = edit_tree(copy_of("bert"), lambda tree: tree.update(head=tree.pop("cls")))

    run = cli("convert", source, out, "--rename", "head/=cls/", "--json")

    assert run.json["verdict"] == "passed", run.stderr
    assert "renamed or rearranged" in (out / "hubport.json").read_text()


@pytest.mark.parametrize(
    ("stated", "refusal"),
    [
        ({"rope_theta": 500000.0}, "rope_theta=500000.0, which PyTorch obeys and Flax ignores"),
        ({"model_type": "mistral", "sliding_window": None}, "sliding_window=null, which"),
        ({"model_type": "qwen2"}, "qwen2 is not a family that transformers 4.57 has in Flax"),
    ],
)
def test_what_flax_does_not_compute_is_refused_by_name(copy_of, stated, refusal):
    with editing_json((source := copy_of("llama")) / "config.json") as config:
        config.update(stated)

    with pytest.raises(SourceError, match=refusal):
        hubport.inspect(source)


def test_weights_that_transformers_5_loads_come_first(copy_of):
    ((source := copy_of("bert")) / "pytorch_model.bin").touch()

    assert find_checkpoint(source).name == "pytorch_model.bin"
    assert source_files([WEIGHTS, "pytorch_model.bin"]) == ["pytorch_model.bin"]


def test_a_repo_of_flax_weights_is_published_in_place(made, hub, cli):
    hub.seed(REPO, {path.name: path.read_bytes() for path in (made / "sharded").iterdir()})

    run = cli("publish", REPO, "--json")

    assert run.status == 0, run.stderr
    files = hub.files(REPO, "refs/pr/1")
    assert {INDEX, "model.safetensors"} <= set(files)
    assert run.json["verdict"] == "passed"


def test_flax_weights_beside_others_are_converted_in_place_only_to_replace_safetensors(hub):
    hub.seed(REPO, {WEIGHTS: "theirs", "model.safetensors": "theirs"})
    with pytest.raises(UsageError, match="has safetensors weights already"):
        find_original(REPO, replace=False)
    assert find_original(REPO, replace=True)[1] == [WEIGHTS]

    hub.seed(REPO, {"pytorch_model.bin": "theirs"})
    with pytest.raises(UsageError, match="holds no checkpoint"):
        find_original(REPO, replace=True)
