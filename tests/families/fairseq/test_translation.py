"""Translation models and BARTs, against the fairseq that made them."""

import json
import shutil
from functools import cache

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from benchmarks.harmless import IN_BART, IN_FSMT, IN_MARIAN
from hubport import Recipe, convert, inspect, verify
from hubport.errors import SourceError
from hubport.parity.converted import ConvertedModel
from hubport.parity.evidence import Evidence
from hubport.parity.generation import Replay
from hubport.testing import SAMPLE, check_family
from tests.families.fairseq.support import (
    CHECKPOINT,
    SETTINGS,
    assert_keeps_the_save_dir_back,
    changing,
    checks_of,
    failures_with,
    generating_with,
    swapping,
    with_options,
)
from tests.tampering import editing_json, editing_weights

pytestmark = pytest.mark.xdist_group("translation")

CLASSES = {
    "fsmt": "FSMTForConditionalGeneration",
    "fsmt-joint": "FSMTForConditionalGeneration",
    "marian": "MarianMTModel",
    "marian-old": "MarianMTModel",
    "marian-joint": "MarianMTModel",
    "pre-norm": "BigBirdPegasusForConditionalGeneration",
    "pre-norm-learned": "BlenderbotForConditionalGeneration",
    "pre-norm-apart": "BigBirdPegasusForConditionalGeneration",
    "embedding-norm": "BartForConditionalGeneration",
    "bart": "BartForConditionalGeneration",
    "bart-denoising": "BartForConditionalGeneration",
    "bart-classifier": "BartForSequenceClassification",
    "mbart": "MBartForConditionalGeneration",
    "mbart-pretrained": "MBartForConditionalGeneration",
    "m2m100": "M2M100ForConditionalGeneration",
    "tags-for-eos": "M2M100ForConditionalGeneration",
}
# The checkpoints that get mutants, with those that are harmless in their class.
MUTATED = {"marian": IN_MARIAN, "fsmt": IN_FSMT, "bart": IN_BART, "mbart": IN_BART, "m2m100": {}}


@pytest.fixture(scope="module")
def made(forged):
    return forged("fairseq_translation")


@pytest.fixture(scope="module")
def checked(made, tmp_path_factory):
    @cache
    def checked(name):
        work, mutants = tmp_path_factory.mktemp(name), SAMPLE if name in MUTATED else 0
        return check_family(made / name, work, mutants=mutants, harmless=MUTATED.get(name))

    return checked


@pytest.fixture(scope="module")
def converted(checked):
    return lambda name: checked(name).folder


@pytest.mark.parametrize("name", CLASSES)
def test_matches_fairseq(checked, name):
    model, checks = checked(name).manifest.model, checks_of(checked(name))

    assert model.architecture == CLASSES[name]
    assert ("generation" in checks) == (name != "bart-classifier")
    assert ("beam search" in checks) == (model.auto_class == "AutoModelForSeq2SeqLM")
    assert_keeps_the_save_dir_back(checked(name).folder)


def shift_the_decoders_positions(folder):
    with editing_weights(folder) as tensors:
        name = "model.decoder.embed_positions.weight"
        tensors[name] = tensors[name].roll(1, 0)


def decode_with_the_source(folder):
    with editing_json(folder / "tokenizer.json") as tokenizer:
        tokenizer["decoder"] = json.loads((folder / "target/tokenizer.json").read_bytes())[
            "decoder"
        ]


def label_with_the_source(folder):
    shutil.copy(folder / "tokenizer.json", folder / "target")


def lose_the_bar(folder):
    with editing_weights(folder) as tensors:
        tensors["final_logits_bias"].abs_()


def zeroing(table, row):
    def zero(folder):
        with editing_weights(folder) as tensors:
            tensors[next(name for name in tensors if name.endswith(f"{table}.weight"))][row] = 0

    return zero


CROSS = swapping("1.encoder_attn.q_proj.weight", "1.encoder_attn.k_proj.weight")


@pytest.mark.parametrize(
    ("name", "plant", "first_failure"),
    [
        ("fsmt", CROSS, "decoder layer 2"),
        ("fsmt", changing("config.json", use_cache=True), "decoder layer 1"),
        ("fsmt", decode_with_the_source, "decoded text"),
        ("marian", shift_the_decoders_positions, "decoder embeddings"),
        ("marian", changing("config.json", scale_embedding=False), "encoder embeddings"),
        ("embedding-norm", lose_the_bar, "outputs"),
        ("bart", changing("config.json", activation_function="gelu_new"), "encoder layer 1"),
        ("bart", generating_with(forced_bos_token_id=None), SETTINGS),
        ("bart", generating_with(no_repeat_ngram_size=2), "generation"),
        ("bart-classifier", CROSS, "decoder layer 2"),
        ("mbart", generating_with(decoder_start_token_id=2), SETTINGS),
        ("mbart", label_with_the_source, "target ids"),
        ("m2m100", generating_with(forced_bos_token_id=5), SETTINGS),
        ("fsmt", generating_with(max_length=5), SETTINGS),
        ("fsmt", generating_with(min_length=0), SETTINGS),
        ("fsmt", generating_with(early_stopping=False), SETTINGS),
        ("fsmt", generating_with(length_penalty=2.0), "generation"),
        ("fsmt", generating_with(max_new_tokens=50), "generation"),
        ("fsmt", generating_with(suppress_tokens=[1, 3]), "generation"),
        ("fsmt", changing("config.json", decoder_layerdrop=0.5), "config"),
        ("fsmt", changing("config.json", source_lang="de"), "config"),
        ("bart-classifier", zeroing("shared", 3), "embedding tables"),
        ("bart-classifier", changing("config.json", problem_type="regression"), "labels"),
        ("m2m100", generating_with(suppress_tokens=[1]), "generation"),
        ("marian", changing("config.json", tie_word_embeddings=True), "config"),
    ],
)
def test_a_planted_fault_fails_against_the_recorded_outputs(
    converted, out, name, plant, first_failure
):
    assert failures_with(plant, converted(name), out)[:2] == ["files", first_failure]


def test_two_dictionaries_read_one_language_and_write_the_other(converted):
    reading = AutoTokenizer.from_pretrained(converted("marian-old"))
    writing = AutoTokenizer.from_pretrained(converted("marian-old"), subfolder="target")
    text = "Every model converted a new list."

    ids = writing(text).input_ids

    assert reading.decode(ids, skip_special_tokens=True) == text
    assert reading(text).input_ids != ids


def test_marians_target_keeps_its_size_unless_it_is_padded(made, converted, out):
    exact = inspect(converted("marian"))
    padded = convert(made / "marian", out, Recipe(set={"pad_target_vocabulary": True})).model

    assert exact.config["decoder_vocab_size"].value < exact.config["vocab_size"].value
    assert "pad_target_vocabulary" in " ".join(exact.notes)
    assert padded.config["decoder_vocab_size"] == padded.config["vocab_size"]


def test_marian_survives_saving_as_its_warning_says(converted, tmp_path):
    model = AutoModelForSeq2SeqLM.from_pretrained(converted("marian"))
    assert "_keys_to_ignore_on_save = set()" in " ".join(inspect(converted("marian")).warnings)

    model._keys_to_ignore_on_save = set()
    model.save_pretrained(tmp_path)

    again = AutoModelForSeq2SeqLM.from_pretrained(tmp_path).state_dict()
    assert all(torch.equal(tensor, again[name]) for name, tensor in model.state_dict().items())


def with_early_endings(source, folder):
    """An untrained model never stops. This one finds </s> about as likely as its best words."""
    shutil.copytree(source, folder)
    state = torch.load(folder / CHECKPOINT, weights_only=False)
    weights = state["model"]
    bias = weights["decoder.layers.1.final_layer_norm.bias"]
    weights["decoder.output_projection.weight"][2] = 2.5 * bias / bias.square().sum()
    torch.save(state, folder / CHECKPOINT)
    return folder


def test_beam_search_stops_as_fairseqs_does_where_sentences_end(made, tmp_path, out):
    convert(with_early_endings(made / "marian", tmp_path / "source"), out)
    evidence = Evidence.read(next(out.glob("*.npz")))
    model, recording = ConvertedModel(out, evidence.target), evidence.recording
    beams = recording.searches[-1]
    assert Replay(model, recording, beams).compare().passed

    model.module.generation_config.early_stopping = False

    assert not Replay(model, recording, beams).compare().passed


def test_a_beam_search_that_differs_by_construction_is_measured_and_warned_of(converted):
    tagged, plain = (verify(converted(name)).report for name in ("m2m100", "fsmt"))

    assert tagged.verdict == "passed"
    assert "scores the forced first token as certain" in " ".join(tagged.warnings)
    assert "Beam search" not in " ".join(plain.warnings)


def test_an_edited_generation_config_can_be_saved(converted, tmp_path):
    settings = GenerationConfig.from_pretrained(converted("fsmt"))
    settings.max_length = 30

    settings.save_pretrained(tmp_path)

    assert GenerationConfig.from_pretrained(tmp_path).early_stopping is True


def test_another_direction_is_chosen_with_set(made, out):
    recipe = Recipe(set={"source_lang": "de", "target_lang": "fr"})

    manifest = convert(made / "m2m100", out, recipe)

    assert manifest.verdict == "passed"
    assert [doubt.split(",")[0] for doubt in manifest.model.unproved if "_lang" in doubt] == [
        "that source_lang is de",
        "that target_lang is fr",
    ]
    tokenizer = AutoTokenizer.from_pretrained(out)
    forced = json.loads((out / "generation_config.json").read_text())["forced_bos_token_id"]
    assert tokenizer.convert_ids_to_tokens([tokenizer("a").input_ids[0], forced]) == [
        "__de__",
        "__fr__",
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("marian", {"dtype": "bfloat16"}),
        ("m2m100", {"tokenizer": ["none"]}),
        ("bart-classifier", {"tokenizer": ["none"]}),
    ],
)
def test_options_pass_too(made, out, name, options):
    assert convert(made / name, out, Recipe(**options)).verdict == "passed"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("lstm", {}, ["lstm", "recurrent"]),
        ("convolutional", {}, ["fconv", "convolutional"]),
        ("m2m100", {"set": {"target_lang": "sw"}}, ["no language sw"]),
        ("fsmt-joint", {"set": {"source_lang": "de", "target_lang": "en"}}, ["from de into en"]),
        ("mbart", {"set": {"langs": "en,de,fr"}}, ["contradicts the checkpoint"]),
        ("fsmt", {"task": "fill-mask"}, ["cannot become a fill-mask"]),
    ],
)
def test_a_refusal_names_its_causes(made, name, options, words):
    with pytest.raises(SourceError) as refusal:
        inspect(made / name, Recipe(**options))

    assert [word for word in words if word not in refusal.value.message] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"decoder_normalize_before": True}, "only one of encoder_normalize_before"),
        ({"cross_self_attention": True}, "cross_self_attention"),
        ({"encoder_learned_pos": True}, "missing from the checkpoint: encoder.embed_positions"),
        ({"source_lang": "de", "target_lang": "en"}, "another model's dictionary"),
        ({"source_lang": "../en"}, "no name of a language"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(made, tmp_path, options, cause):
    source = with_options(made / "marian", tmp_path / "source", **options)

    with pytest.raises(SourceError) as refusal:
        inspect(source)

    assert cause in f"{refusal.value.message} {refusal.value.hint}"


def test_dictionaries_of_one_size_are_never_told_apart_by_guessing(made, tmp_path):
    unnamed = {"source_lang": None, "target_lang": None}
    source = with_options(made / "marian", tmp_path / "source", **unnamed)
    lines = (source / "dict.en.txt").read_text().splitlines(keepends=True)
    (source / "dict.fr.txt").write_text("".join(reversed(lines)))

    with pytest.raises(SourceError, match="does not record its languages"):
        inspect(source)
    assert inspect(source, Recipe(set={"source_lang": "en"})).has_tokenizer
