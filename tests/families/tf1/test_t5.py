"""T5, against Mesh TensorFlow."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hubport import Recipe
from hubport.errors import SourceError
from hubport.families.tf1.t5.gin import Gin
from hubport.registry import plan_conversion
from hubport.testing import check_family

GIN, PIECES = "operative_config.gin", "sentencepiece.model"


@pytest.fixture
def source(tf1_checkpoint, tmp_path):
    """A copy of a checkpoint, with further `bindings` in its gin file and without some files."""

    def source(name, bindings="", without=()):
        folder = shutil.copytree(tf1_checkpoint(name), tmp_path / "source")
        (folder / GIN).write_text(f"{(folder / GIN).read_text()}\n{bindings}")
        for file in without:
            (folder / file).unlink()
        return folder

    return source


@pytest.fixture
def converted(cli, tf1_checkpoint, out):
    def converted(name):
        assert cli("convert", tf1_checkpoint(name), out, "--no-verify").status == 0
        return out

    return converted


def test_matches_mesh_tensorflow(source, tmp_path):
    """The gin file states its epsilon as the first releases did."""
    folder = source("t5")
    older = re.sub("sublayer_rms_norm.*", "", (folder / GIN).read_text())
    (folder / GIN).write_text(older.replace("norm_epsilon = 1e-06", "norm_epsilon = 0.01"))

    checked = check_family(folder, tmp_path / "work", mutants=12)

    assert checked.manifest.model.architecture == "T5ForConditionalGeneration"
    assert checked.manifest.model.config["layer_norm_epsilon"].value == 0.01
    assert checked.manifest.model.unproved == []


def test_bytes_without_a_gin_file_pass_with_their_guesses_listed(cli, source, out):
    result = cli("convert", source("t5-byt5", without=[GIN]), out, "--json").json

    assert result["verdict"] == "passed"
    unproved = " ".join(json.loads((out / "hubport.json").read_text())["model"]["unproved"])
    assert all(word in unproved for word in ("reads bytes", "gated-gelu", "epsilon", GIN))
    assert "The tokenizer is ByT5's" in " ".join(result["warnings"])


@pytest.mark.parametrize("name", ["t5-mt5", "t5-byt5", "t5-gated-tied", "t5-plain-untied"])
def test_a_variant_gives_the_logits_that_were_recorded(name, converted, tf1_checkpoint):
    recorded = {k: torch.tensor(v) for k, v in np.load(f"{tf1_checkpoint(name)}.npz").items()}
    expected, mask = recorded.pop("logits"), recorded["input_ids"] != 0
    model = AutoModelForSeq2SeqLM.from_pretrained(converted(name))

    logits = model(**recorded, attention_mask=mask).logits

    assert (logits - expected).abs().max() <= 1e-5 * expected.abs().max()


@pytest.mark.parametrize(
    ("name", "first", "size"), [("t5", 259, 260), ("t5-gated-tied", 249, 250), ("t5-mt5", 5, 400)]
)
def test_sentinels_count_down_and_start_no_word(name, first, size, converted):
    tokenizer = AutoTokenizer.from_pretrained(converted(name))
    text = "The <extra_id_0> of <extra_id_1>."

    ids = tokenizer(text).input_ids

    assert len(tokenizer) == size
    assert first in ids
    assert ids[-3:] == [first - 1, tokenizer.convert_tokens_to_ids("."), 1]
    assert tokenizer.decode(ids[:-1]) == text
    assert tokenizer.decode(ids, skip_special_tokens=True) == "The of."


def test_an_untied_output_survives_resizing_as_its_warning_advises(converted, tmp_path):
    model = AutoModelForSeq2SeqLM.from_pretrained(converted("t5-mt5"))
    inputs = {"input_ids": torch.tensor([[9, 30, 1]]), "labels": torch.tensor([[7, 1]])}
    before = model(**inputs).logits

    model.config.tie_word_embeddings = False
    model.resize_token_embeddings(520)
    model.save_pretrained(tmp_path / "saved")

    after = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "saved")(**inputs).logits
    torch.testing.assert_close(after[..., :512], before)


def test_a_vocabulary_that_fills_the_rows_gets_no_sentinels(converted):
    assert len(AutoTokenizer.from_pretrained(converted("t5-plain-untied"))) == 250


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("run.model_type = 'lm'", "run.model_type = 'lm'"),
        ("Bitransformer.shared_embedding = False", "shared_embedding = False"),
        ("decoder/SelfAttention.relative_attention_type = 'bias'", "type = 'bias'"),
        ("encoder/SelfAttention.fold_scaling_into_initializer = False", "fold_scaling"),
        ("encoder/SelfAttention.attention_kwargs = {'extra_logit': 0}", "extra_logit"),
        ("SelfAttention.of_a_fork = 2", "of_a_fork"),
        ("EncDecAttention.num_heads = 6", "EncDecAttention.num_heads"),
        ("VocabEmbedding.scale_variable_like_classifier_weights = True", "classifier_weights"),
        ("encoder/make_layer_stack.layers = [@moe.MoE1D]", "MoE1D"),
        ("decoder/LayerStack.sublayers_final = [@sublayer_scale_norm]", "scale_norm"),
        ("decoder/DenseReluDense.activation = ['relu', 'linear']", "in the decoder"),
        ("decoder/sublayer_rms_norm.epsilon = 0.1", "in the decoder"),
        ("encoder/SelfAttention.num_heads = 4", "num_heads is 3"),
        ("SentencePieceVocabulary.extra_ids = 360", "510 ids"),
        ("include 'other.gin'", "cannot read"),
        ("run.sequence_length = {'inputs': 48,", "cannot read"),
    ],
)
def test_an_option_is_refused_by_name(binding, cause, source):
    folder = source("t5-gated-tied", binding)

    with pytest.raises(SourceError, match=cause):
        plan_conversion(folder, Recipe())


def test_a_lost_sentencepiece_model_is_not_taken_for_bytes(source):
    with pytest.raises(SourceError, match="SentencePiece model is not beside"):
        plan_conversion(source("t5", without=[PIECES]), Recipe())


def test_gin_is_read_as_data(tmp_path):
    lines = [
        "import no.such.module",
        "rate = %other  # a comment's quote",
        "other = 0.5",
        "utils.run.path = 'a#b@c'",
        "A.rate = 0.1",
        "decoder/A.rate = %rate",
        "A.layers = \\\n  [@scope/some.module.B,  # ]\n   @C()]",
        "A.code = __import__('os').getpid()",
    ]
    (path := tmp_path / GIN).write_text("\n".join(lines), "utf-8-sig", newline="\r\n")

    gin = Gin(path)

    assert [gin.get("A.rate", scope=scope) for scope in ("encoder", "decoder")] == [0.1, 0.5]
    assert gin.get("run.path") == "a#b@c"
    assert gin.get("A.layers") == ["@scope/B", "@C()"]
    with pytest.raises(SourceError, match="cannot read"):
        gin.get("A.code")


@pytest.mark.parametrize("named", ["", "checkpoint_1000", "checkpoint_1000/checkpoint"])
def test_t5x_is_refused_by_name(named, cli, tmp_path):
    step = tmp_path / "checkpoint_1000"
    (array := step / "target.token_embedder.embedding").mkdir(parents=True)
    (array / ".zarray").write_text("{}")
    (step / "checkpoint").write_bytes(b"\x81\xa7version\x03")

    run = cli("inspect", tmp_path / named)

    assert run.status == 3
    assert "T5X" in run.stderr
