"""A file that `--tokenizer` names is used whatever it is called."""

import shutil

import pytest

from hubport import Recipe, SourceError, UsageError, convert
from hubport.pipeline.planning import plan

PIECES = "sentencepiece.bpe.model"
TRANSLATION = "fairseq_translation/fsmt"


@pytest.fixture
def moved(forged, tmp_path):
    """Gives a copy of a forged source, and a recipe that names the files taken out of it."""

    def moved(origin, names, removed=()):
        module, _, name = origin.partition("/")
        source = shutil.copytree(forged(module) / name, tmp_path / "source")
        for each in removed:
            (source / each).unlink()
        before = plan(source, Recipe()).conversion
        paths = [str((source / old).rename(tmp_path / new)) for old, new in names.items()]
        return source, Recipe(tokenizer=paths), before

    return moved


@pytest.mark.parametrize(
    ("origin", "names", "removed"),
    [
        ("fairseq_roberta/xlmr", {"dict.txt": "vocab.txt", PIECES: "pieces.bin"}, ()),
        ("fairseq_roberta/classifier", {"vocab.bpe": "a", "encoder.json": "b"}, ()),
        ("fairseq_roberta/classifier", {"input0/dict.txt": "a"}, ()),
        ("fairseq_subwords/fastbpe", {"bpe.codes": "bpe.model"}, ()),
        ("fairseq_subwords/subword-nmt-moses", {"code": "a"}, ()),
        ("fairseq_wav2vec2/version-0.10-ctc", {"dict.ltr.txt": "letters"}, ()),
        (TRANSLATION, {"dict.de.txt": "a"}, ()),
        (TRANSLATION, {"dict.en.txt": "a"}, ()),
        (TRANSLATION, {"dict.de.txt": "words.de-en.de", "dict.en.txt": "words.de-en.en"}, ()),
        (TRANSLATION, {"dict.en.txt": "a", "dict.de.txt": "words.de"}, ()),
        ("tf1_bert/bert", {"vocab.txt": "words.model"}, ()),
        ("tf1_albert/albert", {"30k-clean.model": "a"}, ()),
        ("tf1_gpt2/gpt2", {"encoder.json": "a", "vocab.bpe": "b"}, ()),
        ("tensorflow_objects/hub", {"assets/vocab.txt": "a"}, ()),
        ("keras_texts/bert", {"tokenizer.json": "a"}, ["vocab.txt"]),
        ("keras_texts/bert", {"vocab.txt": "a"}, ["tokenizer.json"]),
        ("keras_texts/gpt2", {"merges.txt": "a"}, ["tokenizer.json"]),
        ("colbert_models/bert", {"vocab.txt": "a"}, ["tokenizer.json"]),
        ("colbert_models/xlm-roberta", {PIECES: "a"}, ["tokenizer.json"]),
    ],
)
def test_it_gives_the_same_tokenizer(moved, origin, names, removed):
    source, recipe, before = moved(origin, names, removed)

    assert dict(plan(source, recipe).conversion.files) == dict(before.files)


def test_two_dictionaries_go_by_order_and_the_reference_gets_them(moved, out):
    source, recipe, before = moved(TRANSLATION, {"dict.de.txt": "a", "dict.en.txt": "b"})
    if before.settings["source_lang"] == "en":
        recipe = Recipe(tokenizer=recipe.tokenizer[::-1])

    manifest = convert(source, out, recipe)

    assert manifest.verdict == "passed"
    assert (out / "tokenizer.json").read_bytes() == before.files["tokenizer.json"]
    assert "only the order of --tokenizer" in " ".join(manifest.model.unproved)


def test_a_bad_line_is_named_in_a_file_of_any_name(moved, tmp_path):
    source, recipe, _ = moved("fairseq_roberta/xlmr", {"dict.txt": "a"})
    (tmp_path / "a").write_text("oops\n" + (tmp_path / "a").read_text())

    with pytest.raises(SourceError, match="line 1: expected '<symbol> <count>'"):
        plan(source, recipe)


def test_a_file_of_no_use_is_called_by_its_kind(example, tf1_checkpoint):
    with pytest.raises(UsageError, match="is a WordPiece vocabulary, and this fairseq"):
        plan(example, Recipe(tokenizer=[str(tf1_checkpoint("bert") / "vocab.txt")]))
