"""`--texts`: the user's own inputs, through each kind of reference."""

import json
import zipfile

import numpy as np
import pytest
import soundfile
from PIL import Image
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, pipeline

from hubport import Recipe, UsageError, convert, verify
from hubport.pipeline.own_inputs import read_texts
from tests.tampering import editing_weights

SECRET = "the xylophone of the house"
TEXTS = [SECRET, "a man and a tree", "the river " * 300]


@pytest.fixture
def texts(tmp_path):
    (path := tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    return path


@pytest.fixture
def sounds(tmp_path):
    (folder := tmp_path / "sounds").mkdir()
    tone = 0.2 * np.sin(np.arange(20_000) ** 1.3 / 90)
    soundfile.write(folder / "mono.flac", tone, 16_000)
    soundfile.write(folder / "stereo.wav", np.stack([tone, tone[::-1]], axis=1), 44_100)
    (folder / "transcripts.txt").write_text("ignored")
    return folder


def results_of(source, out, texts, **options):
    results = convert(source, out, Recipe(texts=texts, **options)).parity.own_inputs
    assert all(each.agrees for each in results)
    return results


def all_bytes(paths):
    for path in paths:
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from map(archive.read, archive.namelist())


def test_labels_are_shown_and_published_only_on_request(cli, hub, roberta, tmp_path):
    pairs = [[f"{SECRET} {n}", "a tree"] for n in range(20)]
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    command = "publish", "acme/a", "--from", roberta / "classifier", "--texts", path, "--json"

    run = cli(*command)

    assert "Your inputs: 20 of 20 agree" in run.stderr
    labels = run.json["model"]["config"]["id2label"]["value"].values()
    assert [each["input"] for each in run.json["texts"]] == [" + ".join(pair) for pair in pairs]
    assert all(each["original"] == each["converted"] in labels for each in run.json["texts"])
    assert not any(
        b"xylophone" in each for each in all_bytes(hub.files("acme/a", "refs/pr/1").values())
    )
    assert "xylophone" not in hub.pull_requests("acme/a")[0].comments[0].text

    cli(*command, "--publish-texts")

    assert SECRET in hub.read("acme/a", "README.md", "refs/pr/1").decode()


def test_translations_are_those_that_a_user_gets(forged, out, texts):
    results = results_of(forged("fairseq_translation") / "fsmt", out, texts)

    tokenizer, model = (
        AutoTokenizer.from_pretrained(out),
        AutoModelForSeq2SeqLM.from_pretrained(out),
    )
    [ids] = model.generate(**tokenizer(SECRET, return_tensors="pt"))
    assert results[0].original == tokenizer.decode(ids, skip_special_tokens=True).strip() != ""
    assert results[2].converted.startswith("off by")  # too long to translate


def test_results_that_differ_stand_side_by_side(roberta, out, texts):
    convert(roberta / "classifier", out, Recipe(verify=False))
    with editing_weights(out) as tensors:
        for name in ("classifier.out_proj.weight", "classifier.out_proj.bias"):
            tensors[name].neg_()

    report = verify(out, roberta / "classifier", Recipe(texts=texts)).report

    assert all(each.original != each.converted and not each.agrees for each in report.own_inputs)
    assert report.checks[-1].detail.startswith("0 of 3 agree")
    assert "xylophone" not in report.model_dump_json()


@pytest.mark.parametrize(
    "source",
    [
        "fairseq_language_model/xglm",
        "tf1_gpt2/gpt2",
        "tf1_t5/t5",
        "tf1_pegasus/pegasus",
    ],
)
def test_each_generator_continues_them(forged, out, texts, source):
    module, name = source.split("/")

    results = results_of(forged(module) / name, out, texts)

    assert [each.input for each in results] == TEXTS
    assert not results[0].converted.startswith("off by")


def test_a_model_of_transformers_generates_from_them(tf1_checkpoint, out, texts, tmp_path):
    convert(tf1_checkpoint("t5"), source := tmp_path / "source", Recipe(verify=False))
    (source / "hubport.json").unlink()

    results = results_of(source, out, texts)

    assert [each.converted.startswith("off by") for each in results] == [False, False, True]


def test_an_encoder_is_compared_by_its_values(tf1_checkpoint, out, texts):
    results = results_of(tf1_checkpoint("bert"), out, texts)

    assert [each.converted.partition(" by ")[0] for each in results] == ["off"] * 3


def test_a_retriever_ranks_the_documents_for_each_query(forged, out, tmp_path):
    rows = [{"id": 1, "query": "tides", "doc": "the moon"}, {"query": "who", "doc": "a man"}]
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))

    results = results_of(forged("colbert_models") / "bert", out, path)

    assert [each.input for each in results] == ["tides", "who"]
    assert set(results[0].original.split(" > ")) == {"the moon", "a man"}


def test_sounds_are_transcribed_as_the_pipeline_does(forged, out, sounds):
    results = results_of(forged("fairseq_wav2vec2") / "version-0.10-ctc", out, sounds)

    assert [each.input for each in results] == ["mono.flac", "stereo.wav"]
    sound, _ = soundfile.read(sounds / "mono.flac", dtype="float32")
    heard = pipeline("automatic-speech-recognition", model=str(out))(sound)["text"]
    assert results[0].converted.replace("<pad>", "<s>").split() == heard.replace("</s>", "").split()


def test_a_decoder_writes_down_each_sound(forged, out, sounds):
    results = results_of(forged("fairseq_s2t") / "recogniser", out, sounds)

    assert len(results) == 2
    assert not results[0].converted.startswith("off by")


def test_pictures_are_labelled(forged, out, tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    Image.effect_noise((50, 70), 60).save(folder / "grey.png")

    [result] = results_of(forged("keras_dozen") / "vit", out, folder)

    assert (result.input, result.original[:6]) == ("grey.png", "LABEL_")


def test_inputs_of_the_wrong_kind_are_refused_before_the_original_runs(forged, out, texts, sounds):
    ctc, fsmt = (
        forged("fairseq_wav2vec2") / "version-0.10-ctc",
        forged("fairseq_translation") / "fsmt",
    )
    (pairs := texts.with_name("pairs.txt")).write_text('["a", "b"]')
    (sounds / "broken.wav").write_text("no sound")

    for source, inputs, cause in [
        (ctc, texts, "takes a folder of sounds"),
        (fsmt, sounds, "takes a file of texts"),
        (fsmt, pairs, "holds pairs"),
        (ctc, sounds, "broken.wav is no sound"),
        (fsmt, texts.with_name("missing.txt"), "missing.txt"),
    ]:
        with pytest.raises(UsageError, match=cause):
            convert(source, out, Recipe(texts=inputs))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "texts.txt").write_bytes(
        'Größe\r\n\r\n["no pair"]\r\n\r\n'.encode(encoding)
    )

    assert read_texts(path) == [["Größe"], ['["no pair"]']]


def test_a_bad_line_of_json_is_named(tmp_path):
    (path := tmp_path / "texts.jsonl").write_text('"one"\n\n["a", "b", "c"]\n')

    with pytest.raises(UsageError, match="line 3: expected one text or two"):
        read_texts(path)
