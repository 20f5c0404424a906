import json
import shutil

import h5py
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

import hubport
from benchmarks.keras_sweep import judge, sweep
from forge.keras_dozen import BART_CLASSIFIER, DOZEN
from hubport.errors import SourceError
from hubport.parity.target import Target
from hubport.recipe import Recipe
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
    }
    return work, sweep({name: dozen / name for name in DOZEN} | with_tokenizers, work)


def test_families_match_tensorflow_and_a_planted_fault_does_not(swept):
    work, results = swept
    assert {name: r.detail for name, r in results.items() if r.verdict != "passed"} == {}
    # The named class would split off the full stop.
    assert AutoTokenizer.from_pretrained(work / "spaces/converted").tokenize("it.") == ["[UNK]"]

    with editing_weights(work / "bert/converted") as tensors:
        name = "bert.encoder.layer.1.attention.self.query.weight"
        tensors[name] = tensors[name].T.contiguous()
    result = judge(work / "bert", Target("AutoModelForPreTraining"))

    assert (result.verdict, result.detail.partition(":")[0]) == ("failed", "layer 2")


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
