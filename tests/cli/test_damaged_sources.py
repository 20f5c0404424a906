"""A damaged source of any format gets exit status 3, one message that names it, and no output."""

import json
import shutil

import h5py
import pytest
import torch
from safetensors.torch import load_file

from hubport.formats.torch_file import read_torch_file
from hubport.reference.workers.torch_loading import load_restricted, plain
from tests.conftest import ROOT
from tests.tampering import editing_json, editing_weights

SHARD = "model-00001-of-00001.safetensors"
DATA = "model.ckpt.data-00000-of-00001"
FORGED = {
    "tf1": ("tf1_bert", "bert-bare"),
    "saved model": ("tensorflow_objects", "hub"),
    "keras": ("keras_dozen", "bert"),
    "flax": ("flax_variants", "bert"),
    "colbert": ("colbert_models", "bert"),
}


def as_legacy(folder):
    saved = load_restricted(str(folder / "model.pt"))
    state = {"cfg": plain(saved["cfg"]), "model": saved["model"]}
    torch.save(state, folder / "new", _use_new_zipfile_serialization=False)
    (folder / "new").replace(folder / "model.pt")


def as_shards(folder):
    weight_map = dict.fromkeys(load_file(folder / "model.safetensors"), SHARD)
    (folder / "model.safetensors").rename(folder / SHARD)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


RESAVED = {"legacy": ("fairseq", as_legacy), "shards": ("colbert", as_shards)}


@pytest.fixture
def source_of(forged, tmp_path):
    def source_of(kind):
        kind, resave = RESAVED.get(kind, (kind, lambda _: None))
        made = ROOT / "examples/xlmr"
        if kind in FORGED:
            made = forged(FORGED[kind][0]) / FORGED[kind][1]
        resave(folder := shutil.copytree(made, tmp_path / "source"))
        return folder

    return source_of


@pytest.fixture
def refusal_of(cli, out):
    """Converts with verification, whose reference starts before any tensor is read."""

    def refusal_of(source):
        run = cli("convert", source, out, "--json")
        assert run.status == 3, run.stderr
        assert run.stderr.count("error: ") == 1
        assert list(out.parent.iterdir()) == [source]
        return run.json["error"]["message"]

    return refusal_of


SPOILS = {
    "cut in half": lambda content: content[: len(content) // 2],
    "cut short": lambda content: content[:-3],
    "empty": lambda _: b"",
    "a web page": lambda _: b"<!DOCTYPE html><title>Sign in</title>",
    "a picture": lambda _: b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
}


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("fairseq", "model.pt"),
        ("legacy", "model.pt"),
        ("fairseq", "sentencepiece.bpe.model"),
        ("tf1", "model.ckpt.index"),
        ("tf1", DATA),
        ("tf1", "model.ckpt.meta"),
        ("saved model", "saved_model.pb"),
        ("saved model", "variables/variables.index"),
        ("saved model", "variables/variables.data-00000-of-00001"),
        ("keras", "tf_model.h5"),
        ("flax", "flax_model.msgpack"),
        ("colbert", "model.safetensors"),
        ("shards", SHARD),
        ("shards", "model.safetensors.index.json"),
    ],
)
def test_a_file_that_is_not_whole_is_named(source_of, refusal_of, kind, name, spoil):
    path = (source := source_of(kind)) / name
    path.write_bytes(SPOILS[spoil](path.read_bytes()))

    assert path.name in refusal_of(source)


@pytest.mark.parametrize("name", ["hubport.json", "config.json", "artifact.metadata"])
def test_json_that_nests_without_end_is_named(source_of, refusal_of, name):
    ((source := source_of("colbert")) / name).write_text('{"a":' + "[" * 100_000)

    assert name in refusal_of(source)


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(("name", "position"), [("model.ckpt.index", 40), (DATA, 0)])
def test_a_flipped_bit_fails_tensorflows_checksum(source_of, refusal_of, name, position):
    flip((source := source_of("tf1")) / name, position)

    assert "CRC32C" in refusal_of(source)


def test_a_flipped_bit_fails_torchs_checksum(source_of, refusal_of):
    path = (source := source_of("fairseq")) / "model.pt"
    weight = read_torch_file(path)["model"]["encoder.sentence_encoder.layers.1.fc2.weight"]
    flip(path, path.read_bytes().rindex(weight.read().tobytes()))

    assert "fails its checksum" in refusal_of(source)


def test_an_infinite_weight_is_named(source_of, refusal_of):
    with editing_weights(source := source_of("colbert")) as tensors:
        tensors["linear.weight"][-1, -1] = -torch.inf

    assert "linear.weight holds NaN or infinite" in refusal_of(source)


def test_a_nan_is_named(source_of, refusal_of):
    def spoil(name, member):
        if name.endswith("pooler/dense/bias:0"):
            member[0] = float("nan")

    with h5py.File((source := source_of("keras")) / "tf_model.h5", "r+") as file:
        file.visititems(spoil)

    assert "pooler.dense.bias holds NaN" in refusal_of(source)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"attn_implementation": "acme/kernel"}, "attn_implementation, which could bring in"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers of 1,000,000,000"),
        ({"vision_config": {"depths": [2, 10**9]}}, "depths of 1,000,000,000"),
        ({"num_labels": 10**9}, "num_labels of 1,000,000,000"),
        ({"architectures": 7}, "not a list of class names"),
    ],
)
def test_a_hostile_config_is_never_built(source_of, refusal_of, monkeypatch, change, cause):
    monkeypatch.setattr("transformers.AutoConfig.for_model", lambda **_: pytest.fail("built"))
    with editing_json((source := source_of("keras")) / "config.json") as config:
        config.update(change)

    assert cause in refusal_of(source)
