import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer, pipeline

from hubport.errors import SourceError
from hubport.parity.probes import TEXTS
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.sentencepiece import sentencepiece_tokenizer
from tests.tokenization.support import ENGLISH, Original, hub_file, load, noise, train

SYMBOLS = ["<sep>", "<sep>>", "(", "£", "[CLS]", "ﬁx", "…", "the", "▁of", "\t", "漢字"]
WITH_SYMBOLS = [f"a{left}{right}𓀀 {left} of" for left in SYMBOLS for right in SYMBOLS]
NAMES_AS_TEXT = ["＜ｍａｓｋ＞", "𓀀＜ｓ＞𓀀", "<sep><0x41><sep>", "madeupword0000"]
NOISE = noise(200)
NO_RULES = {"normalization_rule_name": "identity"}

OPTIONS = {
    "defaults": {},
    "no rules": NO_RULES,
    "case folding, symbols": {
        "normalization_rule_name": "nmt_nfkc_cf",
        "user_defined_symbols": SYMBOLS,
        "control_symbols": ["<mask>", "[SEP]"],
    },
    "bytes, symbols": {"byte_fallback": True, "user_defined_symbols": SYMBOLS, **NO_RULES},
    "no prefix, other ids": {"add_dummy_prefix": False, "unk_id": 3, "bos_id": -1},
    "spaces kept": {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True},
    "pieces span words": {"split_by_whitespace": False},
    "space as suffix": {"treat_whitespace_as_suffix": True},
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Original(train(tmp_path_factory.mktemp("unigram"), character_coverage=0.999))


def edited(path, folder, edit):
    model = ModelProto.FromString(path.read_bytes())
    edit(model)
    (folder / "edited.model").write_bytes(model.SerializeToString())
    return folder / "edited.model"


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_ids_are_the_originals(tmp_path, algorithm, options):
    original = Original(train(tmp_path, model_type=algorithm, **options))
    tokenizer = original.convert()
    loaded = load(tokenizer, tmp_path)

    assert len(loaded) == tokenizer.size == len(original.dictionary) + tokenizer.aliases
    assert original.differences(loaded) == []
    assert original.differences(loaded, WITH_SYMBOLS + NAMES_AS_TEXT + NOISE) == []


def test_a_character_model(tmp_path):
    original = Original(train(tmp_path, model_type="char"))
    assert original.differences(load(original.convert(), tmp_path)) == []


def test_rules_of_the_models_own(tmp_path):
    rules = tmp_path / "rules.tsv"
    rules.write_text("61 62\t58\n61 62 63\t59 20\n65 301\t45\n41\t61 62\n7A\t\n")
    original = Original(train(tmp_path, normalization_rule_tsv=str(rules)))
    probes = [*TEXTS, "ab abc aab Ac azb"]
    assert original.differences(load(original.convert(), tmp_path), probes) == []


def test_the_official_vocabulary_keeps_the_hubs_ids(tmp_path):
    hub = AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    dictionary = Dictionary(tuple(hub.convert_ids_to_tokens(range(len(hub)))))
    model = hub_file("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    original = Original(model, dictionary)
    tokenizer = original.convert()
    loaded = load(tokenizer, tmp_path)

    assert (tokenizer.aliases, tokenizer.notes) == (0, ())
    assert loaded.get_vocab() == hub.get_vocab()
    assert loaded(ENGLISH).input_ids == hub(ENGLISH).input_ids
    assert original.differences(loaded) == []
    # The reason not to name that class. If this changes, it may have become good enough.
    decomposed = "Vie\u0323\u0302t"
    assert hub(decomposed).input_ids != original.ids([decomposed]) == loaded(decomposed).input_ids


@pytest.mark.parametrize("algorithm", ["unigram", "bpe"])
def test_unknown_characters_have_an_id_only_as_a_whole_run(tmp_path, algorithm):
    model = train(tmp_path, model_type=algorithm)
    listed = ["𐀀", "𐀀𐀁", "𐀂" * 2000]
    dictionary = Original(model).dictionary.with_symbols(*listed)
    loaded = load(Original(model, dictionary).convert(), tmp_path)

    for run in (*listed, "𐀁", "𐀀𐀀", "𐀀𐀁𐀀"):
        assert loaded(f"the{run}", add_special_tokens=False).input_ids[-2:] == [
            loaded("the").input_ids[-2],
            dictionary.index(run),
        ]


def test_dropped_pieces_are_aliases_and_the_user_is_told(original, tmp_path):
    dictionary = Dictionary(tuple(s for s in original.dictionary.symbols if s != "▁the"))
    tokenizer = Original(original.model, dictionary).convert()

    _, alias, _ = load(tokenizer, tmp_path)("the").input_ids
    assert len(dictionary) <= alias < tokenizer.size
    assert f"ids from {len(dictionary)} up" in tokenizer.notes[0]


def test_a_symbol_that_is_no_piece_is_never_produced(original, tmp_path):
    other = Original(original.model, original.dictionary.with_symbols("▁interference"))
    tokenizer = other.convert()

    assert other.differences(load(tokenizer, tmp_path), ["interference"], ties=True) == []
    assert "No text produces 1 of" in tokenizer.notes[-1]


def test_overwritten_symbols_move_as_in_fairseq(original, tmp_path):
    symbols = original.dictionary.symbols
    dictionary = Dictionary((*symbols[:4], "<unk>", "<s>", "</s>", *symbols[4:], "▁the"))
    other = Original(original.model, dictionary)
    loaded = load(other.convert(), tmp_path)

    assert loaded("the").input_ids == [5, len(dictionary) - 1, 6]
    assert (loaded.pad_token_id, loaded.unk_token_id) == (1, 3)
    assert other.differences(loaded) == []


def test_no_mask_is_invented(original, tmp_path):
    tokenizer = Original(original.model, Dictionary(original.dictionary.symbols[:-1])).convert()
    loaded = load(tokenizer, tmp_path)
    assert (loaded.mask_token, len(loaded)) == (None, tokenizer.size)


@pytest.mark.parametrize(
    "model_type", ["roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl"]
)
def test_it_loads_as_written_beside_any_config(original, tmp_path, model_type):
    loaded = load(original.convert(), tmp_path, model_type)
    batch = loaded(["a", TEXTS[0]], padding=True)

    assert original.differences(loaded) == []
    assert set(batch) == {"input_ids", "attention_mask"}
    assert (batch.input_ids[0][-1], loaded.model_max_length) == (1, 512)


def test_it_decodes_and_fills_a_mask(original, tmp_path):
    loaded = load(original.convert(), tmp_path)
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "vocab_size": len(loaded)}
    model = AutoModelForMaskedLM.from_config(AutoConfig.for_model("xlm-roberta", **sizes))
    fill = pipeline("fill-mask", model=model, tokenizer=loaded, device="cpu")

    [filled] = fill("Close <mask> file, please.", targets=["▁the"])
    assert filled["sequence"] == "Close the file, please."


def test_no_path_reaches_the_files(original):
    folder = original.model.parent.name.encode()
    assert not any(folder in content for content in original.convert().files.values())


def test_another_models_dictionary_is_refused(original, tmp_path):
    other = Original(train(tmp_path, model_type="bpe")).dictionary
    numbers = Dictionary().with_symbols(*map(str, range(500)))
    for dictionary in (other, numbers, Dictionary()):
        with pytest.raises(SourceError, match="does not belong to sentencepiece"):
            sentencepiece_tokenizer(original.model, dictionary, max_length=8)


@pytest.mark.parametrize(
    ("algorithm", "piece", "complaint"),
    [
        ("WORD", {"piece": "▁word-"}, "word model"),
        ("UNIGRAM", {"piece": "a\xa0b"}, "pieces that hold whitespace"),
        ("BPE", {"piece": "a𐀀"}, "characters that are not pieces"),
        ("BPE", {"piece": "aaaa", "type": "UNUSED"}, "disabled pieces"),
        ("BPE", {"piece": "aaaa", "score": -5}, "share a rank"),
    ],
)
def test_what_cannot_be_expressed_is_named(original, tmp_path, algorithm, piece, complaint):
    def edit(model):
        model.trainer_spec.model_type = algorithm
        for rank, known in enumerate(model.pieces):
            known.score = -(rank // 2) if "score" in piece else -rank
        model.pieces.add(**piece)

    with pytest.raises(SourceError, match=complaint):
        sentencepiece_tokenizer(
            edited(original.model, tmp_path, edit), original.dictionary, max_length=8
        )


@pytest.mark.parametrize("length", [0, 14, 1001, -1000])
def test_a_truncated_model_is_refused(original, tmp_path, length):
    (tmp_path / "cut.model").write_bytes(original.model.read_bytes()[:length])
    with pytest.raises(SourceError, match=r"cut\.model is damaged"):
        sentencepiece_tokenizer(tmp_path / "cut.model", original.dictionary, max_length=8)


def test_damaged_rules_are_refused(original, tmp_path):
    def edit(model):
        model.normalizer_spec.precompiled_charsmap = b"not a table"

    with pytest.raises(SourceError, match="normalizer is damaged"):
        sentencepiece_tokenizer(
            edited(original.model, tmp_path, edit), original.dictionary, max_length=8
        ).files["tokenizer.json"]
