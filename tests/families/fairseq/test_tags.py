"""Rows for tags and <mask> that the stored task does not explain, and tags inside a text."""

import shutil

import pytest
from tokenizers import Tokenizer

from hubport import Recipe, convert, inspect
from hubport.errors import SourceError, UsageError
from tests.families.fairseq import test_releases
from tests.families.fairseq.test_releases import UNVERIFIED, last_special_tokens, says, tokens

pytestmark = pytest.mark.xdist_group("generative")

altered = test_releases.altered


def append_symbols(source, *symbols):
    for path in source.glob("dict*.txt"):
        path.write_text(path.read_text() + "".join(f"{symbol} 1\n" for symbol in symbols))
    return source


def test_a_bart_whose_embedding_has_no_mask_gets_none(altered, out):
    manifest = convert(altered("bart", _name="denoising"), out)

    assert (manifest.verdict, last_special_tokens(out, 1)) == ("passed", ["<unk>"])
    assert says(manifest.model.unproved, "last row is not <mask>")


def test_mbart50s_architecture_is_mbart_large(altered, out):
    manifest = convert(altered("mbart", architecture="denoising_large"), out)

    assert (manifest.verdict, manifest.model.origin) == ("passed", "fairseq mBART")
    assert says(manifest.model.unproved, "denoising_large is mbart_large")


def test_mbart_cc25_is_known_by_its_25_tags(altered, out):
    source = altered("mbart-pretrained", more_rows=22, _name="denoising", langs=None)

    manifest = convert(source, out, Recipe(set={"source_lang": "en_XX", "target_lang": "ro_RO"}))

    assert (manifest.verdict, tokens(out)) == ("passed", ["...", "</s>", "[en_XX]"])
    assert last_special_tokens(out, 26)[::12] == ["[ar_AR]", "[kk_KZ]", "[zh_CN]"]
    assert says(manifest.model.unproved, "mbart.cc25")
    assert says(manifest.warnings, "--set langs=")


@pytest.mark.parametrize("langs", ["de,en,fr", None])
@pytest.mark.parametrize(
    ("task", "last"),
    [
        ("denoising", "[de]"),
        ("multilingual_denoising", "[de]"),
        ("translation_from_pretrained_bart", "[de]"),
        ("translation", "</s>"),
    ],
)
def test_tags_that_were_appended_by_hand_keep_their_rows(altered, out, task, last, langs):
    appended = ["[de]", "[en]", "[fr]", "<mask>"]
    source = altered("mbart-pretrained", _name=task, langs=langs, add_lang_token=False)

    convert(append_symbols(source, *appended), out, UNVERIFIED)

    assert (last_special_tokens(out, 4), tokens(out)[-1]) == (appended, last)


@pytest.mark.parametrize(
    ("task", "switches", "last"),
    [
        ("translation", {}, "[de]"),
        ("a_forks_own", {}, "[de]"),
        ("translation", {"add_lang_token": False}, "</s>"),
        ("translation_without_lang_token", {"add_lang_token": True}, "[de]"),
    ],
)
def test_whether_a_text_ends_in_a_tag_is_the_users_to_say(altered, out, task, switches, last):
    manifest = convert(altered("mbart", _name=task), out, Recipe(verify=False, set=switches))

    assert tokens(out)[-1] == last
    assert says(manifest.model.unproved, "--set add_lang_token=")


def test_add_lang_token_is_refused_where_the_task_decides(altered):
    with pytest.raises(UsageError, match="add_lang_token applies"):
        inspect(altered("mbart"), Recipe(set={"add_lang_token": False}))


def test_other_numbers_of_tags_take_the_users_languages(altered):
    source = altered("mbart-pretrained", _name="denoising", langs=None)
    with pytest.raises(SourceError, match="--set langs="):
        inspect(source)
    with pytest.raises(SourceError, match="the tags of --set langs"):
        inspect(source, Recipe(set={"langs": "de,en"}))

    assert says(inspect(source, Recipe(set={"langs": "de,en,fr"})).unproved, "the user gave langs")


def test_the_one_spare_row_of_a_denoiser_of_one_language_is_the_mask(altered, out):
    convert(altered("bart-denoising", _name="multilingual_denoising", langs="en"), out, UNVERIFIED)

    assert last_special_tokens(out, 2) == ["<unk>", "<mask>"]


@pytest.mark.parametrize(
    ("name", "more_rows", "task", "framed"),
    [
        ("mbart", 0, "translation_without_lang_token", ["...", "</s>"]),
        ("bart-classifier", 3, "plbart_sentence_prediction", ["<s>", "...", "</s>"]),
    ],
)
def test_plbarts_tasks_add_tags_that_no_text_gets(altered, out, name, more_rows, task, framed):
    source = altered(name, more_rows=more_rows, _name=task, langs="java,python,en_XX")

    assert (convert(source, out).verdict, tokens(out)) == ("passed", framed)
    assert last_special_tokens(out, 4) == ["[java]", "[python]", "[en_XX]", "<mask>"]


def test_indictrans2s_tags_are_read_in_the_source_and_hide_no_word_of_the_target(altered, out):
    source = altered("pre-norm", source_lang="SRC", target_lang="TGT")
    for folder in ("vocab", "final_bin"):
        (source / folder).mkdir()
    for old, new in (("en", "SRC"), ("de", "TGT")):
        shutil.copy(source / "sentencepiece.bpe.model", source / f"vocab/model.{new}")
        (source / f"dict.{old}.txt").rename(source / f"final_bin/dict.{new}.txt")
    (source / "sentencepiece.bpe.model").unlink()
    path = source / "final_bin/dict.SRC.txt"
    path.write_text("eng_Latn 9\nhin_Deva 9\n" + "".join(path.read_text().splitlines(True)[:-2]))

    manifest = convert(source, out)

    ours, target = (Tokenizer.from_file(str(f / "tokenizer.json")) for f in (out, out / "target"))
    assert manifest.verdict == "passed"
    assert ours.encode("hin_Deva eng_Latn the cat").ids == [5, 4, *ours.encode("the cat").ids]
    assert ours.decode([6, 4, 5, 7]) == target.decode([6, 4, 5, 7])
    assert says(manifest.model.unproved, "such as eng_Latn")
    assert says(manifest.warnings, "language tags")
