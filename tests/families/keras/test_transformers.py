import json
import shutil

import h5py
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import hubport
from benchmarks.harmless import in_fused_attention
from benchmarks.keras_sweep import judge, sweep
from forge.keras_dozen import BART_CLASSIFIER, DOZEN
from hubport.errors import SourceError
from hubport.parity.target import Target
from hubport.recipe import Recipe
from hubport.reference.workers.recording import Recording
from hubport.testing import check_family
from tests.tampering import editing_json, editing_weights, run_snippet
from tests.tokenization.support import ENGLISH, train

UNVERIFIED = Recipe(verify=False)
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "of", "is", "a", ".", "##s", "it"]


@pytest.fixture(scope="module")
def dozen(forged):
    return forged("keras_dozen")


def with_tokenizer(source, folder, pre_tokenizer=None):
    shutil.copytree(source, folder)
    tokenizer = Tokenizer(models.WordPiece({w: n for n, w in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizer or pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(WORDS[:5])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "BertTokenizer", "name_or_path": "/home/ada/run"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def with_pieces(source, folder, **options):
    """A SentencePiece model, and no other tokenizer file."""
    shutil.copytree(source, folder)
    train(folder, ENGLISH, vocab_size=150, **options).rename(folder / "spiece.model")
    return folder


def with_legacy_generation(source, folder):
    """Its generation_config.json was made from config.json, which was edited afterwards."""
    shutil.copytree(source, folder)
    derived = {"_from_model_config": True, "pad_token_id": 1}
    (folder / "generation_config.json").write_text(json.dumps(derived))
    with editing_json(folder / "config.json") as config:
        config.update(num_beams=3, max_length=14, no_repeat_ngram_size=2, temperature=0.7)
    return folder


def with_general_tokenizer(source, folder):
    """In transformers 4 this class returns token types, for which GPT-2 adds an embedding."""
    with editing_json(with_tokenizer(source, folder) / "tokenizer_config.json") as config:
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
    return folder


@pytest.fixture
def bert(dozen, tmp_path):
    return with_tokenizer(dozen / "bert", tmp_path / "bert")


@pytest.fixture(scope="module")
def swept(dozen, tmp_path_factory):
    work = tmp_path_factory.mktemp("sweep")
    split_on_spaces = with_tokenizer(dozen / "bert", work / "in", pre_tokenizers.WhitespaceSplit())
    pieces = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1}
    albert = with_pieces(dozen / "albert", work / "in-albert", control_symbols=WORDS[2:5], **pieces)
    t5 = with_pieces(dozen / "mt5", work / "in-t5", pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    with_tokenizers = {
        "spaces": split_on_spaces,
        "albert pieces": albert,
        "t5 pieces": t5,
        "bart classifier": with_tokenizer(dozen / BART_CLASSIFIER, work / "in-bart"),
        "legacy generation": with_legacy_generation(dozen / "bart", work / "in-legacy"),
        "token types": with_general_tokenizer(dozen / "gpt2", work / "in-general"),
    }
    return work, sweep({name: dozen / name for name in DOZEN} | with_tokenizers, work)


@pytest.fixture
def copy_of(swept, tmp_path):
    """A swept conversion with its recording, to plant a fault in."""
    work, _ = swept
    return lambda name: shutil.copytree(work / name, tmp_path / name)


def first_failure(folder):
    [name] = json.loads((folder / "converted/config.json").read_bytes())["architectures"]
    result = judge(folder, Target(name))
    return result.detail if result.verdict == "failed" else "none"


@pytest.mark.parametrize(
    ("module", "name", "harmless"),
    [
        ("keras_texts", "bert", {}),
        ("keras_texts", "gpt2", in_fused_attention(width=16)),
        ("keras_dozen", "mt5", {}),
        ("keras_dozen", "vit", {}),
    ],
)
def test_matches_tensorflow(forged, tmp_path, module, name, harmless):
    check_family(forged(module) / name, tmp_path, harmless=harmless)


def test_families_match_tensorflow_and_a_planted_fault_does_not(swept, copy_of):
    work, results = swept
    assert {name: r.detail for name, r in results.items() if r.verdict != "passed"} == {}
    # The named class would split off the full stop.
    assert AutoTokenizer.from_pretrained(work / "spaces/converted").tokenize("it.") == ["[UNK]"]

    with editing_weights((folder := copy_of("bert")) / "converted") as tensors:
        name = "bert.encoder.layer.1.attention.self.query.weight"
        tensors[name] = tensors[name].T.contiguous()
    result = judge(folder, Target("AutoModelForPreTraining"))

    assert (result.verdict, result.detail.partition(":")[0]) == ("failed", "layer 2")


def test_a_model_that_generates_or_has_a_processor_is_compared_through_it(swept):
    work, results = swept
    recordings = {name: Recording.load(work / name) for name in results}

    def having(part):
        return {name for name, recording in recordings.items() if getattr(recording, part)}

    assert having("searches") >= {"bart", "encoder-decoder", "gpt2", "t5 pieces", "token types"}
    assert having("losses") >= {"bart", "encoder-decoder", "mt5", "whisper"}
    assert (having("images"), having("sounds")) == ({"resnet", "vit"}, {"wav2vec2", "whisper"})
    doubts = {name: each.disclosures.assumptions for name, each in recordings.items()}
    assert {name for name in doubts if doubts[name]} == {"whisper"}, doubts


@pytest.mark.parametrize(
    ("family", "table"),
    [
        ("gpt2", "transformer.wpe.weight"),
        ("bart", "model.decoder.embed_positions.weight"),
        ("mt5", "decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"),
    ],
)
def test_the_last_position_or_bucket_counts(copy_of, family, table):
    with editing_weights((folder := copy_of(family)) / "converted") as tensors:
        tensors[table][-1] = 0

    assert first_failure(folder).startswith(("embedding tables", "decoder layer 1"))


@pytest.mark.parametrize(
    ("family", "file", "change", "check"),
    [
        ("bert", "config", {"hidden_dropout_prob": 0.5}, "config"),
        ("bert", "config", {"problem_type": "regression"}, "labels"),
        ("gpt2", "generation_config", {"do_sample": False}, "generation config"),
        ("mt5", "generation_config", {"min_new_tokens": 2}, "generation config"),
        ("bart", "generation_config", {"decoder_start_token_id": 5}, "generation config"),
        ("vit", "preprocessor_config", {"image_mean": [0.5, 0.5, 0.49]}, "pixel values"),
        ("vit", "preprocessor_config", {"resample": 3}, "pixel values"),
        ("resnet", "preprocessor_config", {"crop_pct": 0.8}, "pixel values"),
        ("resnet", "preprocessor_config", {"size": {"shortest_edge": 40}}, "pixel values"),
        ("wav2vec2", "preprocessor_config", {"do_normalize": False}, "input values"),
        ("wav2vec2", "preprocessor_config", {"sampling_rate": 8000}, "processor"),
        ("whisper", "preprocessor_config", {"n_fft": 512}, "input features"),
    ],
)
def test_a_wrong_setting_fails(copy_of, family, file, change, check):
    with editing_json((folder := copy_of(family)) / f"converted/{file}.json") as settings:
        settings.update(change)

    assert first_failure(folder).startswith(check)


def test_generation_settings_in_config_json_reach_transformers_5(swept, tmp_path):
    work, _ = swept
    model = AutoModelForSeq2SeqLM.from_pretrained(work / "legacy generation/converted")
    model.save_pretrained(tmp_path)  # which an idle temperature would stop

    assert (model.generation_config.num_beams, model.generation_config.max_length) == (3, 14)
    assert "temperature=0.7" in " ".join(hubport.inspect(work / "in-legacy").warnings)


def test_what_the_user_tells_the_original_is_unproved(dozen, tmp_path):
    source = shutil.copytree(dozen / "gpt2", tmp_path / "in")
    assert hubport.inspect(source).unproved == []

    (tmp_path / "base").mkdir()
    shutil.move(source / "config.json", tmp_path / "base")
    recipe = Recipe(set={"num_beams": 2}, tokenizer=[str(tmp_path / "base")])
    beams, config = hubport.inspect(source, recipe).unproved

    assert "num_beams = 2" in beams
    assert "the config.json which --tokenizer names" in config


def test_alberts_tokenizer_still_tells_the_texts_of_a_pair_apart(swept):
    work, _ = swept
    pair = AutoTokenizer.from_pretrained(work / "albert pieces/converted")("a list", "a river")

    assert set(pair["token_type_ids"]) == {0, 1}


def test_a_discriminator_keeps_its_head_unless_features_are_asked_for(dozen, tmp_path):
    source = shutil.copytree(dozen / "electra", tmp_path / "in")
    models = [hubport.inspect(source, Recipe(task=task)) for task in (None, "feature-extraction")]

    assert [model.architecture for model in models] == ["ElectraForPreTraining", "ElectraModel"]
    assert {model.task for model in models} == {"feature-extraction"}


@pytest.mark.parametrize("family", DOZEN)
def test_the_example_on_the_card_runs(dozen, tmp_path, out, family):
    hubport.convert(with_tokenizer(dozen / family, tmp_path / "in"), out, UNVERIFIED)

    assert run_snippet((out / "README.md").read_text(), out).strip()


def test_an_exact_tokenizer_class_stays_and_paths_do_not(bert, out):
    with editing_json(bert / "config.json") as config:
        config.update(_name_or_path="/home/ada/run", cache="/home/ada/cache")

    hubport.convert(bert, out, UNVERIFIED)

    assert type(AutoTokenizer.from_pretrained(out)).__name__ == "BertTokenizer"
    assert [file.name for file in out.iterdir() if b"/home/ada" in file.read_bytes()] == []


@pytest.fixture
def bare_vocabulary(dozen, tmp_path):
    return shutil.copytree(dozen / "bert", tmp_path / "in") / "vocab.txt"


def test_casing_that_no_file_states_is_unproved(bare_vocabulary):
    bare_vocabulary.write_text("\n".join(WORDS))

    assert "do_lower_case=true" in " ".join(hubport.inspect(bare_vocabulary.parent).unproved)


def test_another_models_vocabulary_is_refused(bare_vocabulary):
    bare_vocabulary.write_text("\n".join([*WORDS[:5], *map(str, range(195))]))

    with pytest.raises(SourceError, match="needs 200 ids, but the embedding has 150 rows"):
        hubport.inspect(bare_vocabulary.parent)


def test_task_drops_the_heads_by_name(bert):
    model = hubport.inspect(bert, Recipe(task="feature-extraction"))

    assert model.architecture == "BertModel"
    assert any("unused in BertModel" in group.because for group in model.dropped)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "openai-gpt"}, "openai-gpt models are not converted"),
        ({"model_type": "llama"}, "unknown architecture: llama"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, "remote code"),
        ({"num_hidden_layers": 1}, "no place for"),
        ({"num_hidden_layers": 3}, "the checkpoint lacks"),
        ({"intermediate_size": 25}, "shapes do not fit"),
    ],
)
def test_a_config_that_cannot_be_met_is_refused(bert, change, cause):
    with editing_json(bert / "config.json") as config:
        config.update(change)

    with pytest.raises(SourceError, match=cause):
        hubport.inspect(bert)


def test_copies_of_a_variable_must_agree(bert, out):
    with h5py.File(bert / "tf_model.h5", "r+") as file:
        file["mlm___cls/tf_bert_for_pre_training/bert/embeddings/LayerNorm/beta:0"][0] = 7

    with pytest.raises(SourceError, match="values differ"):
        hubport.convert(bert, out, UNVERIFIED)


@pytest.mark.parametrize(
    ("shard", "cause"), [("../bert/tf_model.h5", "outside its folder"), ("gone.h5", "is missing")]
)
def test_a_shard_must_lie_beside_its_index(bert, shard, cause):
    index = bert / "tf_model.h5.index.json"
    index.write_text(json.dumps({"weight_map": {"model/kernel:0": shard}}))

    with pytest.raises(SourceError, match=cause):
        hubport.inspect(index)


def test_a_truncated_sentencepiece_model_is_named(dozen, tmp_path):
    model = with_pieces(dozen / "mt5", tmp_path / "t5") / "spiece.model"
    model.write_bytes(model.read_bytes()[:500])

    with pytest.raises(SourceError, match=r"spiece\.model is damaged"):
        hubport.inspect(model.parent)
