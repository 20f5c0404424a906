"""What official releases and forks do otherwise than stock fairseq, on altered checkpoints."""

import json
import shutil
from argparse import Namespace

import pytest
import torch
from tokenizers import Tokenizer

from hubport import Recipe, convert, inspect
from hubport.errors import RuntimeSetupError, SourceError, UsageError

pytestmark = pytest.mark.xdist_group("generative")

CHECKPOINT = "checkpoint_best.pt"
UNVERIFIED = Recipe(verify=False)
TAGGED_LM = {"_name": "multilingual_language_modeling", "add_bos_token": True}
LOST_LIST = {"lang_dict": "/data/training_order.txt"}


@pytest.fixture
def altered(forged, tmp_path):
    """A copy of a checkpoint with another architecture, task options, further rows or tensors."""

    def altered(name, *, architecture=None, more_rows=0, more_tensors=None, **task):
        made = forged("fairseq_language_model" if name == "xglm" else "fairseq_translation")
        folder = shutil.copytree(made / name, tmp_path / "source")
        state = torch.load(folder / CHECKPOINT, weights_only=False)
        model = {"_name": architecture, "arch": architecture} if architecture else {}
        for section, options in ((state["cfg"]["model"], model), (state["cfg"]["task"], task)):
            (vars(section) if isinstance(section, Namespace) else section).update(options)
        weights = state["model"]
        for key, table in weights.items():
            if key.endswith(("embed_tokens.weight", "output_projection.weight")):
                weights[key] = torch.cat([table, table[4 : 4 + more_rows].flip(1)])
        weights.update(more_tensors(weights) if more_tensors else {})
        torch.save(state, folder / CHECKPOINT)
        return folder

    return altered


def tokens(folder):
    """What the tokenizer puts around a text, which stands as `...`."""
    encoded = Tokenizer.from_file(str(folder / "tokenizer.json")).encode("a")
    marked = zip(encoded.tokens, encoded.special_tokens_mask, strict=True)
    return list(dict.fromkeys(token if is_special else "..." for token, is_special in marked))


def last_special_tokens(folder, count):
    added = json.loads((folder / "tokenizer.json").read_bytes())["added_tokens"]
    return [token["content"] for token in sorted(added, key=lambda token: token["id"])][-count:]


def forced_token(folder):
    return json.loads((folder / "generation_config.json").read_bytes()).get("forced_bos_token_id")


def says(statements, words):
    return any(words in statement for statement in statements)


def doubts(model):
    """Beside that of the subword model, which none of these checkpoints names."""
    return [doubt for doubt in model.unproved if "was cut by" not in doubt]


def without_padding(folder):
    for path in folder.glob("dict*.txt"):
        lines = path.read_text().splitlines(keepends=True)
        kept = [line for line in lines if not line.startswith("madeupword")]
        assert len(kept) < len(lines)
        path.write_text("".join(kept))
    return folder


def test_the_start_of_a_fine_tuned_barts_texts_is_unproved(altered):
    assert says(inspect(altered("bart")).unproved, "--set prepend_bos=false")


def test_a_bart_can_be_framed_as_fairseq_generate_does_and_keeps_its_mask_row(altered, out):
    manifest = convert(altered("bart", more_rows=1), out, Recipe(set={"prepend_bos": False}))

    assert (manifest.verdict, tokens(out), forced_token(out)) == ("passed", ["...", "</s>"], None)
    assert last_special_tokens(out, 1) == ["<mask>"]
    framing, mask = doubts(manifest.model)
    assert says([framing], "not meant for BART's hub interface")
    assert says([mask], "<mask>")
    assert "prepend_bos" not in manifest.model.config


def test_an_mbart_under_the_translation_task_gets_no_bos(altered, out):
    manifest = convert(altered("bart", architecture="mbart_base"), out)

    assert (manifest.verdict, tokens(out), forced_token(out)) == ("passed", ["...", "</s>"], None)
    assert (manifest.model.task, doubts(manifest.model)) == ("translation", [])


@pytest.mark.parametrize(("name", "more_rows"), [("bart", 2), ("fsmt-joint", 1), ("xglm", 8)])
def test_other_spare_rows_are_refused(altered, name, more_rows):
    with pytest.raises(SourceError, match="another model's dictionary"):
        inspect(altered(name, more_rows=more_rows))


def test_only_the_user_can_put_another_file_in_place_of_the_language_list(altered, out):
    source = altered("m2m100", **LOST_LIST)
    (other := source / "supported_langs.txt").write_text("fr\nen\nde\n")
    with pytest.raises(SourceError, match=r"training_order\.txt.*--tokenizer"):
        inspect(source)

    named = [str(source / "sentencepiece.bpe.model"), str(other)]
    model = convert(source, out, Recipe(tokenizer=named)).model

    assert last_special_tokens(out, 3) == ["__fr__", "__en__", "__de__"]
    assert says(model.unproved, "supported_langs.txt")
    other.rename(source / "training_order.txt")
    assert doubts(inspect(source)) == []


def test_a_fixed_dictionary_with_every_tag_needs_no_language_list(altered, out):
    source = altered("m2m100", more_rows=1, fixed_dictionary="/data/all.txt", **LOST_LIST)
    words = (source / "dict.txt").read_text()
    (source / "all.txt").write_text(f"{words}__fr__ 1\n__sw__ 1\n__en__ 1\n")
    with pytest.raises(SourceError, match="order of the language tags"):
        inspect(source)

    (source / "all.txt").write_text(f"{words}__fr__ 1\n__sw__ 1\n__en__ 1\n__de__ 1\n")

    assert convert(source, out, Recipe(set={"target_lang": "sw"})).verdict == "passed"
    assert last_special_tokens(out, 4) == ["__fr__", "__sw__", "__en__", "__de__"]


def test_an_mbart_without_langs_takes_the_users(altered, out):
    source = altered("mbart-pretrained", langs=None)
    with pytest.raises(SourceError, match="--set langs="):
        inspect(source)

    manifest = convert(source, out, Recipe(set={"langs": "fr,de,en"}))

    assert manifest.verdict == "passed"
    assert last_special_tokens(out, 4) == ["[fr]", "[de]", "[en]", "<mask>"]
    assert says(manifest.model.unproved, "the user gave langs")


def test_nllb_gets_its_data_tags_and_is_built_as_a_transformer_on_request(altered, out):
    source = altered(
        "tags-for-eos",
        architecture="transformer_12_12",
        more_rows=3,
        add_data_source_prefix_tags=True,
    )
    (source / "dict.txt").rename(source / "dictionary.txt")
    for path in list(source.glob("dict.*.txt")):
        path.unlink()
    assert says(inspect(source).notes, "--set as_transformer=true")
    with pytest.raises(RuntimeSetupError, match="--set as_transformer=true"):
        convert(source, out)

    manifest = convert(source, out, Recipe(set={"as_transformer": True}))

    assert manifest.verdict == "passed"
    assert last_special_tokens(out, 4) == [
        "<mask>",
        "<MINED_DATA>",
        "<MMT_BT_DATA>",
        "<SMT_BT_DATA>",
    ]
    assert says(manifest.model.unproved, "transformer_12_12")


def test_an_architecture_that_fairseq_defines_is_never_built_as_another(altered):
    with pytest.raises(UsageError, match="fairseq defines bart_base"):
        inspect(altered("bart"), Recipe(set={"as_transformer": True}))


def test_a_multilingual_language_model_starts_with_a_tag(altered, out):
    source = altered("xglm", more_rows=3, langs="fr,de,en", **TAGGED_LM)

    manifest = convert(source, out, Recipe(set={"source_lang": "fr"}))

    assert (manifest.verdict, tokens(out)) == ("passed", ["<fr>", "..."])
    assert [says([item], "source_lang is fr") for item in doubts(manifest.model)] == [True]
    assert last_special_tokens(out, 3) == ["<de>", "<en>", "<fr>"]


def test_tags_that_came_from_the_datas_folders_are_not_guessed(altered):
    source = altered("xglm", more_rows=2, langs="", **TAGGED_LM)
    with pytest.raises(SourceError, match=r"multilingual_language_modeling.*--set langs="):
        inspect(source)

    assert says(inspect(source, Recipe(set={"langs": ["en", "de"]})).notes, "<de>")


def fused_loss(scale):
    return lambda weights: {
        "decoder.mevo_layer.trigger.trigger": torch.zeros(1),
        "decoder.mevo_layer.proj_weight": weights["decoder.embed_tokens.weight"] * scale,
    }


def test_xglm_passes_with_its_fused_loss_and_without_its_padding(altered, out):
    manifest = convert(without_padding(altered("xglm", more_tensors=fused_loss(1))), out)

    assert manifest.verdict == "passed"
    assert says(manifest.model.notes, "padded with madeupword")


def test_a_fused_loss_with_weights_of_its_own_is_refused(altered, out):
    with pytest.raises(SourceError, match="proj_weight should be tied"):
        convert(altered("xglm", more_tensors=fused_loss(2)), out, UNVERIFIED)


def test_a_translation_models_dictionary_is_padded_too(altered):
    assert says(inspect(without_padding(altered("fsmt-joint"))).notes, "padded with madeupword")


def test_padding_is_not_guessed_where_the_task_appends_symbols(altered):
    with pytest.raises(SourceError, match="another model's dictionary"):
        inspect(altered("m2m100", more_rows=5))  # three tags and five rows would make eight
