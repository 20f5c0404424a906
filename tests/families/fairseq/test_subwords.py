"""Finding the subword model and Moses, and proving the tokenizer against fairseq."""

import json
import os
import subprocess
import sys

import pytest
from sacremoses import MosesTokenizer
from transformers import AutoTokenizer

from hubport import Recipe, SourceError, convert
from hubport.conversion.companions import Companions
from hubport.conversion.draft import Draft
from hubport.parity.probes import TEXTS
from hubport.reference.runtimes import COLBERT
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.subwords import find_subwords
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import Dictionary
from tests.tokenization.support import Original, load, train, without_aliases

PIECES = ("a@@", "b", "ab")
IN_TRANSFORMERS_4 = """
import json, sys, transformers
assert transformers.__version__.startswith("4.57")
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
ids = tokenizer(json.load(sys.stdin)).input_ids
print(json.dumps([ids, tokenizer.batch_decode(ids)]))
"""


@pytest.fixture(scope="module")
def checkpoints(forged):
    return forged("fairseq_subwords")


@pytest.fixture
def find(tmp_path):
    """Gives the subwords for these symbols, files and sections, and the draft."""

    def find(symbols, files=(), *, language=None, given=(), settings=None, **sections):
        for name in files:
            (tmp_path / name).write_text(f"#version: 0.2\na b</w>\n{name} x\n")
        path = tmp_path / "model.pt"
        companions = Companions(path, tmp_path, [tmp_path / name for name in given])
        draft = Draft(Recipe(set=settings or {}), companions)
        draft.settings.switches = MOSES_SWITCHES
        dictionary = Dictionary().with_symbols(*symbols)
        return find_subwords(
            FairseqCheckpoint(path, {}, sections), draft, dictionary, language
        ), draft

    return find


def told(subwords):
    return {flag: value for hint in subwords.hints for flag, value in hint.flags.items()}


@pytest.mark.parametrize(
    ("name", "doubts"),
    [
        ("fastbpe", ["cut by bpe.codes", "Moses is not used"]),
        ("words-moses", ["looked up whole", "Moses is used"]),
        ("named", []),
    ],
)
def test_matches_fairseq_and_lists_what_it_was_told(checkpoints, out, name, doubts):
    manifest = convert(checkpoints / name, out)

    assert manifest.verdict == "passed"
    assert all(doubt in line for doubt, line in zip(doubts, manifest.model.unproved, strict=True))
    assert any("fastBPE" in patch for patch in manifest.parity.patches) == (name == "fastbpe")


def test_raw_text_goes_in_and_comes_out_in_transformers_4_and_5(checkpoints, out):
    assert convert(checkpoints / "subword-nmt-moses", out).verdict == "passed"
    tokenizer, text = AutoTokenizer.from_pretrained(out), '"A well-known fox," said Dr. Lee.'
    ids = tokenizer(list(TEXTS)).input_ids
    run = subprocess.run(
        [sys.executable, "-c", IN_TRANSFORMERS_4, out],
        input=json.dumps(TEXTS),
        env=os.environ | {"PYTHONPATH": str(COLBERT.install()), "USE_TORCH": "0"},
        capture_output=True,
        text=True,
    )

    assert tokenizer.decode(tokenizer(text).input_ids, skip_special_tokens=True) == text
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == [ids, tokenizer.batch_decode(ids)]


@pytest.mark.parametrize(
    ("files", "options", "chosen"),
    [
        *(([name], {}, name) for name in ("bpecodes", "code", "codes", "bpe.codes", "bpe.32000")),
        (["codes.de", "codes.en", "codes"], {"language": "en"}, "codes.en"),
        (["de.codes", "en.codes"], {"language": "de"}, "de.codes"),
        (["en24k.fastbpe.code", "ru24k.fastbpe.code"], {"language": "ru"}, "ru24k.fastbpe.code"),
        (["codes.de-en"], {"language": "de"}, "codes.de-en"),
        (["code", "any[name]"], {"given": ["any[name]"]}, "any[name]"),
        (["code", "mine"], {"bpe": {"_name": "subword_nmt", "bpe_codes": "/a/mine"}}, "mine"),
        (["code", "other.model"], {}, "code"),
    ],
)
def test_codes_are_found(find, files, options, chosen):
    subwords, draft = find(PIECES, files, **options)

    assert subwords.files["bpe_codes"].name == chosen
    assert list(draft.sources) == [chosen]


def test_a_sentencepiece_model_is_chosen_by_language_and_never_samples(find):
    options = {"_name": "sentencepiece", "sentencepiece_enable_sampling": True}
    subwords, _ = find(["▁a"], ["spm.de.model", "spm.en.model"], language="en", bpe=options)

    assert told(subwords) == {"bpe": "sentencepiece"}
    assert subwords.files["sentencepiece_model"].name == "spm.en.model"


NAMED = {"_name": "sentencepiece", "sentencepiece_model": "/elsewhere/own.model"}


@pytest.mark.parametrize(
    ("files", "bpe", "doubted"),
    [
        (["other.model", "own.model"], NAMED, None),
        (["other.model"], NAMED, "other.model"),
        (["own.model"], {}, "own.model"),
    ],
)
def test_a_subword_file_is_doubted_unless_the_checkpoint_names_it(find, files, bpe, doubted):
    subwords, _ = find(["▁a"], files, bpe=bpe)

    assert [doubted in hint.doubt for hint in subwords.hints] == ([True] if doubted else [])


def test_another_separator_shows_in_the_dictionary(find):
    assert told(find(["a##", "b", "ab"], ["code"])[0])["bpe_separator"] == "##"


@pytest.mark.parametrize(
    ("symbols", "options", "switches", "doubt"),
    [
        (["@-@", "&apos;s"], {}, (False, False), "Moses is used, as the dictionary suggests"),
        (["&quot;", "well-known"], {}, (True, False), "hyphenated words whole"),
        (["@-@", '"', "&quot;"], {}, (False, True), "quotes unescaped"),
        (['"', "&quot;"], {}, None, "Moses is not used"),
        (["@-@"], {"settings": {"moses": False}}, None, "Moses is not used, as the user says"),
        (["a"], {"settings": {"moses": True}}, (False, False), "Moses works by its rules for 'de'"),
        (["@-@"], {"settings": {"moses_no_escape": True}}, (False, True), "quotes unescaped"),
        (["a"], {"tokenizer": {"_name": "moses", "moses_no_escape": True}}, None, None),
        (
            ["a"],
            {"tokenizer": {"_name": "moses"}, "settings": {"moses_no_escape": True}},
            (False, True),
            "quotes unescaped",
        ),
    ],
)
def test_moses(find, symbols, options, switches, doubt):
    subwords, draft = find([*symbols, *PIECES], ["code"], language="de", **options)
    flags, doubts = told(subwords), [hint.doubt for hint in subwords.hints if hint.key == "moses"]

    if switches:
        assert (flags["moses_no_dash_splits"], flags["moses_no_escape"]) == switches
        assert (flags["source_lang"], flags["target_lang"]) == ("de", "de")
    assert flags.get("tokenizer") == (switches and "moses")
    assert [doubt in line for line in doubts] == ([True] if doubt else [])
    assert not draft.settings


def test_moses_before_sentencepiece(find, tmp_path):
    original = Original(train(tmp_path))
    subwords, _ = find(original.dictionary.symbols, tokenizer={"_name": "moses"})
    loaded = load(subwords.build(original.dictionary, max_length=512), tmp_path)
    moses = MosesTokenizer()

    for text in TEXTS[:12]:
        expected = original.ids([moses.tokenize(text, True, return_str=True)])
        assert without_aliases(loaded(text).input_ids, original.dictionary) == expected
    ids = loaded("It is ( or was ) empty , then .", add_special_tokens=False).input_ids
    assert loaded.decode(ids) == "It is (or was) empty, then."


def test_the_space_tokenizer_makes_a_tab_end_a_word(find, tmp_path):
    subwords, _ = find(PIECES, ["code"], tokenizer={"_name": "space"})
    loaded = load(subwords.build(Dictionary().with_symbols(*PIECES), max_length=8), tmp_path)

    assert loaded("ab\tb").input_ids == [0, 6, 5, 2]


WORDS = [a + b + c for a in "abcdefgh" for b in "abcdefgh" for c in "abcdefgh"]
NAMES = [f"X{word}" for word in WORDS[:50]]


@pytest.mark.parametrize(
    ("symbols", "note"),
    [(WORDS, "lower-cased"), (WORDS + NAMES, "truecased"), (["Aaa", *WORDS, *NAMES], None)],
)
def test_casing_is_noted(find, symbols, note):
    assert [note in line for line in find(symbols)[1].notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([], {}, "holds BPE pieces, but no model"),
        (["codes.de", "codes.en"], {}, "cannot tell which"),
        (["code"], {"tokenizer": {"_name": "nltk"}}, "cannot convert the tokenizer 'nltk'"),
        (["code"], {"bpe": {"_name": "subword_nmt", "bpe_separator": ""}}, "bpe_separator ''"),
    ],
)
def test_refusals(find, files, options, message):
    with pytest.raises(SourceError, match=message):
        find(PIECES, files, **options)
