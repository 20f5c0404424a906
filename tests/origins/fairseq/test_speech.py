"""Each kind of wav2vec 2.0 and HuBERT checkpoint, made by fairseq and verified against it."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import pytest
import torch

from hubport import Recipe, SourceError, convert, inspect, verify
from hubport.manifest import EVIDENCE_NAME
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import ParityError, run_original
from hubport.progress import SILENT
from hubport.reference.runtimes import COLBERT
from hubport.reference.workers.torch_loading import load_restricted, plain
from tests.formats.support import Call
from tests.tampering import editing_json, editing_weights, run_snippet

pytestmark = pytest.mark.xdist_group("speech")

DESCRIPTION = {
    "num_attention_heads": 4,
    "conv_stride": [5, 2, 2, 2, 2, 2, 2],
    "do_stable_layer_norm": False,
}
OPTIONS = {
    "base-ctc": {"dtype": "float16"},
    "hubert-phones": {"set": DESCRIPTION},
}


@pytest.fixture(scope="module")
def speech(forged):
    return forged("fairseq_speech")


@pytest.fixture(scope="module")
def converted(speech, tmp_path_factory):
    @cache
    def converted(name):
        out = tmp_path_factory.mktemp(name)
        assert convert(speech / name, out, Recipe(**OPTIONS.get(name, {}))).verdict == "passed"
        return out

    return converted


@contextmanager
def editing_config(source, folder):
    """Copy a checkpoint without its saved dictionary, and change its config."""
    shutil.copytree(source, folder)
    state = load_restricted(source / "model.pt")
    yield (config := plain(state["cfg"]))
    torch.save({"cfg": config, "model": state["model"]}, folder / "model.pt")


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("name", "architecture", "normalises", "masks", "printed"),
    [
        ("version-0.10", "Wav2Vec2ForPreTraining", False, False, r"49, 12.*49, 12"),
        ("large", "Wav2Vec2ForPreTraining", True, True, r"49, 12.*49, 12"),
        ("unusual", "Wav2Vec2Model", True, True, r"\[1, 332, 32\]"),
        ("base-ctc", "Wav2Vec2ForCTC", False, False, r"'text': .*[A-Z]"),
        ("version-0.10-ctc", "Wav2Vec2ForCTC", True, True, r"'text': .*[A-Z]"),
        ("hubert-base", "HubertModel", False, False, r"\[1, 49, 32\]"),
        ("hubert-ctc", "HubertForCTC", True, True, r"'text': .*[A-Z]"),
        ("hubert-phones", "HubertForCTC", False, False, r"'text': '\S+ \S"),
    ],
)
def test_matches_fairseq(speech, converted, name, architecture, normalises, masks, printed):
    out = converted(name)

    extractor = read(out / "preprocessor_config.json")
    assert read(out / "config.json")["architectures"] == [architecture]
    assert (extractor["do_normalize"], extractor["return_attention_mask"]) == (normalises, masks)
    assert re.search(printed, run_snippet(card := (out / "README.md").read_text(), out))
    assert ("epsilon" in card) == normalises
    assert verify(out).report.verdict == "passed"
    assert (out / EVIDENCE_NAME).stat().st_size <= 2_000_000
    for file in out.iterdir():
        for private in ("secret-project", str(speech.parent), str(out.parent)):
            assert private.encode() not in file.read_bytes(), file.name


def setting(file, **values):
    def spoil(folder):
        with editing_json(folder / file) as content:
            content.update(values)

    return spoil


def nudging(suffix):
    def spoil(folder):
        with editing_weights(folder) as tensors:
            [name] = (name for name in tensors if name.endswith(suffix))
            tensors[name][..., -1] += 0.01

    return spoil


EXTRACTOR = "preprocessor_config.json"


@pytest.mark.parametrize(
    ("name", "spoil", "failing"),
    [
        ("large", setting(EXTRACTOR, do_normalize=False), "waveforms"),
        ("large", setting(EXTRACTOR, return_attention_mask=False), "waveforms"),
        ("large", setting(EXTRACTOR, padding_side="left"), "waveforms"),
        ("large", setting(EXTRACTOR, sampling_rate=8000), "waveforms"),
        ("large", setting("config.json", layer_norm_eps=1e-6), "embeddings"),
        ("large", nudging("masked_spec_embed"), "embeddings"),
        ("large", nudging("encoder.layer_norm.bias"), "projected states"),
        ("large", nudging("codevectors"), "projected quantized states"),
        ("version-0.10", setting("config.json", do_stable_layer_norm=True), "embeddings"),
        ("base-ctc", setting(EXTRACTOR, do_normalize=True), "waveforms"),
        ("base-ctc", setting("vocab.json", Q=31, Z=30), "vocabulary"),
        ("base-ctc", setting("tokenizer_config.json", pad_token="<s>"), "vocabulary"),
        ("base-ctc", nudging("lm_head.bias"), "logits"),
        ("hubert-base", setting(EXTRACTOR, return_attention_mask=True), "waveforms"),
        ("hubert-base", setting(EXTRACTOR, padding_value=0.1), "waveforms"),
        ("hubert-base", setting("config.json", hidden_act="gelu_new"), "layer 1"),
        ("hubert-base", nudging("conv.weight_g"), "embeddings"),
        ("hubert-ctc", setting("config.json", num_attention_heads=2), "layer 1"),
        ("hubert-ctc", setting("tokenizer_config.json", do_lower_case=True), "transcripts"),
        (
            "hubert-ctc",
            setting("tokenizer_config.json", replace_word_delimiter_char=""),
            "vocabulary",
        ),
    ],
)
def test_a_planted_fault_fails_against_the_recorded_outputs(converted, out, name, spoil, failing):
    spoil(shutil.copytree(converted(name), out))

    assert failing in [check.name for check in verify(out).report.checks if not check.passed]


def test_a_wrong_override_fails_against_fairseq(speech, out):
    recipe = Recipe(task="feature-extraction", set={"do_stable_layer_norm": False})

    with pytest.raises(ParityError, match="at embeddings: largest difference"):
        convert(speech / "large-ctc", out, recipe)


def test_ctc_without_a_tokenizer_gives_ids(speech, out):
    convert(speech / "large-ctc", out, Recipe(tokenizer=["none"], verify=False))

    assert not (out / "vocab.json").exists()
    assert re.match(r"tensor\(\[\[ ?\d", run_snippet((out / "README.md").read_text(), out))


IN_TRANSFORMERS_4 = """
import sys, numpy, torch, transformers
from hubport.parity.evidence import Evidence
from pathlib import Path

assert transformers.__version__.startswith("4.")
for folder in map(Path, sys.argv[1:]):
    evidence = Evidence.read(folder / "hubport-evidence.npz")
    speech, batch = evidence.recording.speech, evidence.recording.batches[0]
    model = getattr(transformers, evidence.target.auto_class).from_pretrained(folder)
    loader = transformers.AutoProcessor if speech.spellings else transformers.AutoFeatureExtractor
    processor = loader.from_pretrained(folder)
    sounds = [speech.waveforms[n] / 32768 for n in batch.probes]
    inputs = processor(sounds, sampling_rate=16000, padding=True, return_tensors="pt")
    assert numpy.allclose(inputs.input_values, batch.inputs["input_values"], rtol=1e-2, atol=1e-6)
    name, recorded = list(batch.outputs.items())[-1]
    inputs["input_values"] = torch.tensor(batch.inputs["input_values"])
    ours = recorded.cut(model(**inputs)[name].detach().flatten(0, 1).numpy()[recorded.rows])
    assert abs(ours - recorded.values).max() <= 1e-5 * abs(recorded.values).max()
    for spelling in speech.spellings:
        assert processor.decode(spelling.path).split() == spelling.text.split()
"""


def test_transformers_4_gives_the_same_outputs(converted):
    folders = map(
        converted, ("large", "version-0.10-ctc", "hubert-phones", "hubert-base", "hubert-ctc")
    )

    run = subprocess.run(
        [sys.executable, "-c", IN_TRANSFORMERS_4, *folders],
        env=os.environ | {"PYTHONPATH": str(COLBERT.install())},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr[-2000:]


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
        ("conformer", {}, ["conformer", "pos_conv_depth", "crop_seq_to_multiple"]),
        ("seq2seq", {}, ["seq2seq decoder"]),
        ("wav2vec-1", {}, ["wav2vec 1"]),
        ("hubert-phones", {}, ["w2v_path", *(f"--set {key}" for key in DESCRIPTION)]),
        ("hubert-phones", {"set": DESCRIPTION | {"conv_stride": [5]}}, ["7 strides"]),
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


def test_an_old_checkpoint_needs_its_own_dictionary(speech):
    source = speech / "version-0.10-ctc"

    assert "dictionary" in inspect(source).unproved[0]
    with pytest.raises(SourceError, match=r"11 symbols.*32 outputs"):
        inspect(source, Recipe(tokenizer=[str(speech / "hubert-phones/dict.ltr.txt")]))


def test_what_ctc_cannot_express_is_refused_together(speech, tmp_path):
    with editing_config(speech / "base-ctc", source := tmp_path / "source") as config:
        config["model"]["blank_mode"] = "set"
        config["criterion"]["post_process"] = "wordpiece"

    with pytest.raises(SourceError, match=r"(?s)blank_mode=set.*post_process=wordpiece"):
        inspect(source)
    (source / "dict.ltr.txt").unlink()
    with pytest.raises(SourceError, match=r"dict\.ltr\.txt is not beside"):
        inspect(source)
