"""Each kind of wav2vec 2.0 checkpoint, made by fairseq and verified against it."""

import os
import re
import shutil
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import pytest
import torch

from hubport import Recipe, SourceError, convert, inspect
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import ParityError, run_original
from hubport.progress import SILENT
from hubport.reference.workers.torch_loading import load_restricted, plain
from hubport.testing import SAMPLE, check_family
from tests.families.fairseq.speech import (
    EXTRACTOR,
    assert_is_as_expected,
    assert_same_in_transformers_4,
    nudging,
)
from tests.families.fairseq.support import (
    changing,
    failures_with,
)
from tests.formats.support import Call
from tests.tampering import run_snippet

pytestmark = pytest.mark.xdist_group("wav2vec2")


@pytest.fixture(scope="module")
def speech(forged):
    return forged("fairseq_wav2vec2")


@pytest.fixture(scope="module")
def checked(speech, tmp_path_factory):
    @cache
    def checked(name):
        recipe = Recipe(dtype="float16" if name == "base-ctc" else None)
        mutants = SAMPLE if name == "large-ctc" else 0
        return check_family(speech / name, tmp_path_factory.mktemp(name), recipe, mutants=mutants)

    return checked


@contextmanager
def editing_config(source, folder):
    """Copy a checkpoint without its saved dictionary, and change its config."""
    shutil.copytree(source, folder)
    state = load_restricted(source / "model.pt")
    yield (config := plain(state["cfg"]))
    torch.save({"cfg": config, "model": state["model"]}, folder / "model.pt")


@pytest.mark.parametrize(
    ("name", "architecture", "normalises", "masks", "printed"),
    [
        ("version-0.10", "Wav2Vec2ForPreTraining", False, False, r"49, 12.*49, 12"),
        ("large", "Wav2Vec2ForPreTraining", True, True, r"49, 12.*49, 12"),
        ("unusual", "Wav2Vec2Model", True, True, r"\[1, 332, 32\]"),
        ("base-ctc", "Wav2Vec2ForCTC", False, False, r"'text': .*[A-Z]"),
        ("large-ctc", "Wav2Vec2ForCTC", True, True, r"'text': .*[A-Z]"),
        ("version-0.10-ctc", "Wav2Vec2ForCTC", True, True, r"'text': .*[A-Z]"),
    ],
)
def test_matches_fairseq(checked, name, architecture, normalises, masks, printed):
    assert_is_as_expected(checked(name), architecture, normalises, masks, printed)


@pytest.mark.parametrize(
    ("name", "spoil", "failing"),
    [
        ("large", changing(EXTRACTOR, do_normalize=False), "waveforms"),
        ("large", changing(EXTRACTOR, return_attention_mask=False), "waveforms"),
        ("large", changing(EXTRACTOR, padding_side="left"), "waveforms"),
        ("large", changing(EXTRACTOR, sampling_rate=8000), "waveforms"),
        ("large", changing("config.json", layer_norm_eps=1e-6), "embeddings"),
        ("large", nudging("masked_spec_embed"), "embeddings"),
        ("large", nudging("encoder.layer_norm.bias"), "projected states"),
        ("large", nudging("codevectors"), "projected quantized states"),
        ("version-0.10", changing("config.json", do_stable_layer_norm=True), "embeddings"),
        ("base-ctc", changing(EXTRACTOR, do_normalize=True), "waveforms"),
        ("base-ctc", changing("vocab.json", Q=31, Z=30), "vocabulary"),
        ("base-ctc", changing("tokenizer_config.json", pad_token="<s>"), "vocabulary"),
        ("base-ctc", nudging("lm_head.bias"), "logits"),
    ],
)
def test_a_planted_fault_fails_against_the_recorded_outputs(checked, out, name, spoil, failing):
    assert failing in failures_with(spoil, checked(name).folder, out)


def test_a_wrong_override_fails_against_fairseq(speech, out):
    recipe = Recipe(task="feature-extraction", set={"do_stable_layer_norm": False})

    with pytest.raises(ParityError, match="at embeddings: largest difference"):
        convert(speech / "large-ctc", out, recipe)


def test_ctc_without_a_tokenizer_gives_ids(speech, out):
    convert(speech / "large-ctc", out, Recipe(tokenizer=["none"], verify=False))

    assert not (out / "vocab.json").exists()
    assert re.match(r"tensor\(\[\[ ?\d", run_snippet((out / "README.md").read_text(), out))


def test_transformers_4_gives_the_same_outputs(checked):
    assert_same_in_transformers_4(checked(name).folder for name in ("large", "version-0.10-ctc"))


@pytest.mark.parametrize(
    ("name", "task", "architecture"),
    [
        ("base", None, "Wav2Vec2ForPreTraining"),
        ("base", "feature-extraction", "Wav2Vec2Model"),
        ("glu", None, "Wav2Vec2Model"),
        ("large-ctc", "feature-extraction", "Wav2Vec2Model"),
    ],
)
def test_the_task_chooses_the_class(speech, name, task, architecture):
    assert inspect(speech / name, Recipe(task=task)).architecture == architecture


@pytest.mark.parametrize(
    ("name", "options", "causes"),
    [
        ("inexpressible", {}, ["quantize_input", "pos_conv_depth", "crop_seq_to_multiple"]),
        ("seq2seq", {}, ["seq2seq decoder"]),
        ("wav2vec-1", {}, ["wav2vec 1"]),
        ("base", {"task": "automatic-speech-recognition"}, ["pretrained", "feature-extraction"]),
        ("base", {"set": {"feat_extract_norm": "layer"}}, ["contradicts"]),
    ],
)
def test_refuses_with_every_cause(speech, name, options, causes):
    with pytest.raises(SourceError) as refusal:
        inspect(speech / name, Recipe(**options))

    assert [cause for cause in causes if cause not in str(refusal.value)] == []


def test_no_config_string_or_pickled_call_is_run_by_either_side(speech, tmp_path):
    program = f"open({str(marker := tmp_path / 'ran')!r}, 'w') and [(16,10,5)]"
    with editing_config(speech / "large-ctc", source := tmp_path / "source") as config:
        config["model"]["w2v_args"]["model"].update(
            conv_feature_layers=program, latent_temp=program
        )
        config["criterion"]["wer_args"] = program
        config["common"]["note"] = Call(os.mkdir, str(marker))

    with pytest.raises(SourceError, match=r"(?s)wer_args.*conv_feature_layers.*latent_temp"):
        inspect(source)

    output = plan(speech / "large-ctc", Recipe(task="feature-extraction"))
    reference = output.conversion.reference
    reference = replace(reference, request={**reference.request, "checkpoint": source / "model.pt"})
    output = replace(output, conversion=replace(output.conversion, reference=reference))
    with (
        run_original(output, SILENT) as original,
        pytest.raises(SourceError, match="not a literal"),
    ):
        original.worker.wait()
    assert not marker.exists()


def test_the_saved_dictionary_needs_no_file_and_must_agree_with_one(speech, tmp_path):
    source = shutil.copytree(speech / "large-ctc", tmp_path / "source")
    path = source / "dict.ltr.txt"
    path.write_text("".join(sorted(path.read_text().splitlines(keepends=True))))

    with pytest.raises(SourceError, match="differs from the dictionary that the checkpoint holds"):
        inspect(source)
    path.unlink()
    assert inspect(source).has_tokenizer


def test_an_old_checkpoint_needs_its_own_dictionary(speech, tmp_path):
    source = speech / "version-0.10-ctc"
    (other := tmp_path / "dict.ltr.txt").write_text("".join(f"{each} 1\n" for each in "ABCDEFG"))

    assert "dictionary" in inspect(source).unproved[0]
    with pytest.raises(SourceError, match=r"11 symbols.*32 outputs"):
        inspect(source, Recipe(tokenizer=[str(other)]))


def test_what_ctc_cannot_express_is_refused_together(speech, tmp_path):
    with editing_config(speech / "base-ctc", source := tmp_path / "source") as config:
        config["model"]["blank_mode"] = "set"
        config["criterion"]["post_process"] = "wordpiece"

    with pytest.raises(SourceError, match=r"(?s)blank_mode=set.*post_process=wordpiece"):
        inspect(source)
    (source / "dict.ltr.txt").unlink()
    with pytest.raises(SourceError, match=r"dict\.ltr\.txt is not beside"):
        inspect(source)
