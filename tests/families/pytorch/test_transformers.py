"""Ordinary transformers folders as the source, and the way to TensorFlow and back."""

import json
import shutil

import h5py
import pytest
import torch
import transformers
from safetensors.torch import load_file
from transformers import BertConfig, BertForPreTraining, BertTokenizer

from forge.keras_configs import FAMILIES
from hubport import (
    Delivery,
    ParityError,
    Recipe,
    SourceError,
    UnprovedError,
    UsageError,
    convert,
    inspect,
    publish,
    verify,
)
from hubport.testing import check_family
from tests.tampering import editing_json, editing_weights, run_snippet

UNVERIFIED = Recipe(verify=False)
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghij.", "the", "##e", "##s"]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 48}
    config = BertConfig(vocab_size=len(WORDS), num_hidden_layers=2, num_attention_heads=2, **sizes)
    model = BertForPreTraining(config)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    model.save_pretrained(folder)
    BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def old_bert(bert, tmp_path_factory):
    """As 2019 saved it: a pickle, with TensorFlow's names for the norms and the tied copy."""
    folder = shutil.copytree(bert, tmp_path_factory.mktemp("old") / "bert")
    state = BertForPreTraining.from_pretrained(bert).state_dict()
    state["bert.embeddings.position_ids"] = torch.arange(48)[None]
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in state.items()
    }
    torch.save(old, folder / "pytorch_model.bin")
    torch.save({}, folder / "optimizer.pt")
    (folder / "model.safetensors").unlink()
    return folder


@pytest.fixture(scope="module")
def with_tensorflow(old_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    return folder, convert(old_bert, folder, Recipe(also=["tf"]))


def assert_same_tensors(one, other):
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (one, other))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_matches_transformers(bert, tmp_path):
    assert check_family(bert, tmp_path).manifest.model.architecture == "BertForPreTraining"


@pytest.mark.xdist_group("also-tf")
def test_an_old_pickle_becomes_safetensors_and_a_verified_h5(bert, with_tensorflow):
    folder, manifest = with_tensorflow

    assert manifest.verdict == "passed"
    assert "tf_model.h5" in manifest.files
    assert "TensorFlow prediction logits" in [check.name for check in manifest.parity.checks]
    assert_same_tensors(folder, bert)


@pytest.mark.xdist_group("also-tf")
def test_a_repo_with_only_tensorflow_weights_gains_only_safetensors(bert, with_tensorflow, hub):
    folder, manifest = with_tensorflow
    theirs = {name: (folder / name).read_bytes() for name in manifest.files}
    del theirs["model.safetensors"]
    theirs["config.json"] = json.dumps(json.loads(theirs["config.json"]) | {"_name_or_path": "x"})
    hub.seed("acme/bert", theirs | {"README.md": "# Our BERT\n"})

    published = publish("acme/bert")

    assert published.manifest.verdict == "passed"
    pushed = published.pushed
    assert [name for name in pushed.added if "hubport" not in name] == ["model.safetensors"]
    assert (pushed.updated, pushed.deleted) == (("README.md",), ())
    assert "config.json" in published.manifest.kept
    hub.merge("acme/bert", 1)
    assert "# Our BERT\n" in hub.read("acme/bert", "README.md").decode()
    assert hub.read("acme/bert", "model.safetensors") == (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config.json": "{}"}, "--from"),
        ({"tf_model.h5": "", "model.safetensors": ""}, "--replace"),
    ],
)
def test_a_repo_that_needs_no_conversion_is_left_alone(hub, files, cause):
    hub.seed("acme/bert", files)

    with pytest.raises(UsageError, match=cause):
        publish("acme/bert")


def test_a_fairseq_encoder_reaches_tensorflow_without_a_random_pooler(example, out):
    manifest = convert(example, out, Recipe(task="feature-extraction", also=["tf"]))

    assert manifest.verdict == "passed"
    with h5py.File(out / "tf_model.h5") as file:
        file.visit((names := []).append)
    assert [name for name in names if name.endswith(":0") and "pooler" in name] == []
    assert any("word_embeddings" in name for name in names)


def test_a_model_that_tensorflows_class_cannot_express_is_not_written(roberta, out):
    with pytest.raises((SourceError, ParityError), match=r"also tf|TensorFlow logits"):
        convert(roberta / "untied", out, Recipe(also=["tf"]))

    assert not out.exists()


def test_a_sharded_source_can_lose_its_heads(bert, tmp_path, out):
    BertForPreTraining.from_pretrained(bert).save_pretrained(tmp_path / "in", max_shard_size="8KB")

    manifest = convert(tmp_path / "in", out, Recipe(task="feature-extraction"))

    assert (manifest.verdict, manifest.model.architecture) == ("passed", "BertModel")
    assert all("unused in BertModel" in group.because for group in manifest.model.dropped)

    with editing_json(tmp_path / "in/model.safetensors.index.json") as index:
        index["weight_map"]["extra"] = "../model.safetensors"
    with pytest.raises(SourceError, match="outside its folder"):
        inspect(tmp_path / "in")


def test_a_tokenizer_that_is_unlike_its_class_keeps_its_own_steps(bert, tmp_path, out):
    with editing_json(shutil.copytree(bert, tmp_path / "in") / "tokenizer.json") as tokenizer:
        tokenizer["pre_tokenizer"] = {"type": "WhitespaceSplit"}

    manifest = convert(tmp_path / "in", out)

    assert manifest.verdict == "passed"
    assert "goes with tokenizer.json" in " ".join(manifest.model.unproved)
    assert transformers.AutoTokenizer.from_pretrained(out).tokenize("a.") == ["[UNK]"]


def test_a_missing_tensor_is_refused(bert, tmp_path):
    with editing_weights(shutil.copytree(bert, tmp_path / "in")) as tensors:
        del tensors["bert.encoder.layer.1.output.dense.bias"]

    with pytest.raises(SourceError, match=r"missing .*layer\.1\.output\.dense\.bias"):
        inspect(tmp_path / "in")


def test_layers_of_sentence_transformers_are_not_lost_unasked(bert, tmp_path):
    source = shutil.copytree(bert, tmp_path / "in")
    (source / "modules.json").write_text("[]")
    shutil.copytree(bert, source / "1_Dense")

    with pytest.raises(SourceError, match="1_Dense"):
        inspect(source)
    assert "modules.json" in str(inspect(source, Recipe(task="feature-extraction")))


def test_an_untied_t5_keeps_its_output_layer(tmp_path, out):
    sizes = {"vocab_size": 40, "d_model": 16, "d_kv": 4, "d_ff": 20, "num_layers": 1}
    t5 = transformers.T5ForConditionalGeneration
    t5(transformers.T5Config(**sizes)).save_pretrained(source := tmp_path / "in")
    with editing_weights(source) as tensors:
        tensors["lm_head.weight"] = torch.randn(40, 16)
        # The first releases of T5 hold this table, which nothing reads.
        unread = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
        tensors[unread] = torch.randn(32, 8)
    with editing_json(source / "config.json") as config:
        config["tie_word_embeddings"] = False

    assert convert(source, out).verdict == "passed"

    del tensors[unread]
    loaded = t5.from_pretrained(out).state_dict()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in tensors.items())


def test_sinusoids_that_transformers_never_saves_may_be_absent(tmp_path, out):
    sizes = FAMILIES["marian"][1] | {"decoder_vocab_size": 150}
    transformers.MarianMTModel(transformers.MarianConfig(**sizes)).save_pretrained(tmp_path / "in")

    manifest = convert(tmp_path / "in", out, Recipe(dtype="bfloat16"))

    assert manifest.verdict == "passed"
    assert "greedy search" in [check.name for check in manifest.parity.checks]


def test_a_resnet_reaches_tensorflow_from_pixels_with_small_evidence(tmp_path, out):
    config = transformers.ResNetConfig(**FAMILIES["resnet"][1])
    transformers.ResNetForImageClassification(config).save_pretrained(source := tmp_path / "in")
    processor = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 384}
    (source / "preprocessor_config.json").write_text(json.dumps(processor))
    with editing_json(source / "config.json") as config:
        del config["architectures"]

    manifest = convert(source, out, Recipe(also=["tf"]))

    assert {"pixel values", "TensorFlow logits"} <= {each.name for each in manifest.parity.checks}
    assert "ResNetForImageClassification" in " ".join(manifest.model.unproved)
    assert (out / "hubport-evidence.npz").stat().st_size < 2_000_000
    assert verify(out).report.verdict == "passed"


def test_converting_again_never_improves_a_verdict(example, tmp_path, out, hub):
    convert(example, tmp_path / "first", UNVERIFIED)
    weights = tmp_path / "first/model.safetensors"

    assert convert(weights, out).verdict == "unverified"
    with pytest.raises(UnprovedError):
        publish("acme/xlmr", weights, delivery=Delivery(direct=True))
    assert not hub.repos


@pytest.mark.parametrize(
    ("head", "printed"),
    [
        ("SequenceClassification", "'label'"),
        ("TokenClassification", "'entity'"),
        ("MultipleChoice", "tensor([["),
        ("QuestionAnswering", "'"),
        ("NextSentencePrediction", "logits="),
    ],
)
def test_the_example_on_the_card_runs(bert, tmp_path, out, head, printed):
    source = shutil.copytree(bert, tmp_path / "in")
    getattr(transformers, f"BertFor{head}").from_pretrained(bert).save_pretrained(source)

    convert(source, out, UNVERIFIED)

    assert printed in run_snippet((out / "README.md").read_text(), out)


@pytest.mark.parametrize(
    ("name", "task", "is_dropped"),
    [
        ("crf.transitions", "feature-extraction", True),
        ("crf.transitions", None, False),
        ("bert.encoder.layer.0.adapter.weight", "feature-extraction", False),
        ("bert.prompt.weight", "feature-extraction", False),
        ("cls.predictions.scale", "fill-mask", False),
    ],
)
def test_a_task_drops_unknown_heads_and_nothing_else(bert, tmp_path, name, task, is_dropped):
    with editing_weights(source := shutil.copytree(bert, tmp_path / "in")) as tensors:
        tensors[name] = torch.ones(2)

    if is_dropped:
        assert "beside the encoder: crf." in " ".join(inspect(source, Recipe(task=task)).notes)
    else:
        with pytest.raises(SourceError, match=f"no place for: {name}"):
            inspect(source, Recipe(task=task))


def test_an_xlnet_is_refused_in_half_precision_since_it_could_not_run(tmp_path):
    config = transformers.XLNetConfig(vocab_size=20, d_model=8, n_layer=1, n_head=2, d_inner=8)
    transformers.XLNetModel(config).save_pretrained(tmp_path)
    model = transformers.XLNetModel.from_pretrained(tmp_path, dtype="bfloat16")
    with pytest.raises(RuntimeError, match=r"dtype|scalar type"):
        model(torch.tensor([[5, 6]]))

    with pytest.raises(SourceError, match="leave --dtype out"):
        inspect(tmp_path, Recipe(dtype="bfloat16", tokenizer=["none"]))
