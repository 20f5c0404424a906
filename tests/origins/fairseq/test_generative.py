"""Translation models, BARTs and language models, against the fairseq that made them."""

import json
import shutil
from argparse import Namespace

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hubport import Recipe, convert, inspect, verify
from hubport.errors import SourceError
from tests.tampering import editing_json, editing_weights, run_snippet

pytestmark = pytest.mark.xdist_group("generative")

CLASSES = {
    "fsmt": "FSMTForConditionalGeneration",
    "fsmt-joint": "FSMTForConditionalGeneration",
    "marian": "MarianMTModel",
    "marian-old": "MarianMTModel",
    "marian-joint": "MarianMTModel",
    "pre-norm": "M2M100ForConditionalGeneration",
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
    "xglm": "XGLMForCausalLM",
    "opt": "OPTForCausalLM",
    "opt-post-norm": "OPTForCausalLM",
    "opt-projected": "OPTForCausalLM",
}
CHECKPOINT = "checkpoint_best.pt"


@pytest.fixture(scope="module")
def made(forged):
    return forged("fairseq_generative")


@pytest.fixture(scope="module")
def converted(made, tmp_path_factory):
    """The verified conversion of a checkpoint, made once."""
    root = tmp_path_factory.mktemp("generative")

    def converted(name):
        if not (root / name).exists():
            convert(made / name, root / name)
        return root / name

    return converted


def with_options(source, folder, **options):
    shutil.copytree(source, folder)
    state = torch.load(folder / CHECKPOINT, weights_only=False)
    for section in (state["cfg"]["model"], state["cfg"]["task"]):
        (vars(section) if isinstance(section, Namespace) else section).update(options)
    torch.save(state, folder / CHECKPOINT)
    return folder


@pytest.mark.parametrize("name", CLASSES)
def test_it_passes_as_its_class_and_the_cards_example_runs(converted, name):
    folder = converted(name)

    manifest = json.loads((folder / "hubport.json").read_text())
    assert (manifest["verdict"], manifest["model"]["architecture"]) == ("passed", CLASSES[name])
    checks = {check["name"] for check in manifest["parity"]["checks"]}
    assert ("generation" in checks) == (name != "bart-classifier")
    assert run_snippet((folder / "README.md").read_text(), folder)
    assert not any(b"secret-project" in path.read_bytes() for path in folder.rglob("*.*"))


def changing(name, **values):
    def change(folder):
        with editing_json(folder / name) as content:
            content.update(values)

    return change


def swapping(first, second):
    def swap(folder):
        with editing_weights(folder) as tensors:
            one, other = (next(n for n in tensors if n.endswith(end)) for end in (first, second))
            tensors[one], tensors[other] = tensors[other], tensors[one]

    return swap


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


CROSS = swapping("1.encoder_attn.q_proj.weight", "1.encoder_attn.k_proj.weight")
SELF = swapping("1.self_attn.q_proj.weight", "1.self_attn.k_proj.weight")


@pytest.mark.parametrize(
    ("name", "plant", "first_failure"),
    [
        ("fsmt", CROSS, "decoder layer 2"),
        ("fsmt", changing("config.json", use_cache=True), "decoder layer 1"),
        ("fsmt", decode_with_the_source, "decoding"),
        ("marian", shift_the_decoders_positions, "decoder embeddings"),
        ("marian", changing("config.json", scale_embedding=False), "encoder embeddings"),
        ("embedding-norm", lose_the_bar, "outputs"),
        ("bart", changing("config.json", activation_function="gelu_new"), "encoder layer 1"),
        ("bart", changing("generation_config.json", forced_bos_token_id=None), "generation"),
        ("bart", changing("generation_config.json", no_repeat_ngram_size=2), "generation"),
        ("bart-classifier", CROSS, "decoder layer 2"),
        ("mbart", changing("generation_config.json", decoder_start_token_id=2), "generation"),
        ("mbart", label_with_the_source, "target ids"),
        ("m2m100", changing("generation_config.json", forced_bos_token_id=5), "generation"),
        ("xglm", SELF, "layer 2"),
        ("xglm", changing("generation_config.json", repetition_penalty=5.0), "generation"),
        ("opt", changing("config.json", num_attention_heads=4), "layer 1"),
    ],
)
def test_a_planted_fault_fails_against_the_recorded_outputs(
    converted, out, name, plant, first_failure
):
    plant(shutil.copytree(converted(name), out))

    report = verify(out).report

    failures = [check.name for check in report.checks if not check.passed]
    assert failures[:2] == ["files", first_failure]


@pytest.mark.parametrize("name", ["fsmt", "mbart", "xglm"])
def test_the_recorded_outputs_pass_without_a_fault(converted, name):
    assert verify(converted(name)).report.verdict == "passed"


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


def test_marian_survives_saving_as_its_note_says(converted, tmp_path):
    model = AutoModelForSeq2SeqLM.from_pretrained(converted("marian"))
    assert "_keys_to_ignore_on_save = []" in " ".join(inspect(converted("marian")).notes)

    model._keys_to_ignore_on_save = []
    model.save_pretrained(tmp_path)

    again = AutoModelForSeq2SeqLM.from_pretrained(tmp_path).state_dict()
    assert all(torch.equal(tensor, again[name]) for name, tensor in model.state_dict().items())


def test_another_direction_is_chosen_with_set(made, out):
    recipe = Recipe(set={"source_lang": "de", "target_lang": "fr"})

    assert convert(made / "m2m100", out, recipe).verdict == "passed"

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
        ("xglm", {"tokenizer": ["none"], "dtype": "float16"}),
    ],
)
def test_options_pass_too(made, out, name, options):
    assert convert(made / name, out, Recipe(**options)).verdict == "passed"


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("adaptive", {}, ["adaptive_softmax_cutoff", "adaptive_input"]),
        ("lstm", {}, ["lstm", "recurrent"]),
        ("convolutional", {}, ["fconv", "convolutional"]),
        ("m2m100", {"set": {"target_lang": "sw"}}, ["no language sw"]),
        ("fsmt", {"task": "fill-mask"}, ["cannot become a fill-mask"]),
        ("opt-projected", {"dtype": "float16"}, ["scaled embedding"]),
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
