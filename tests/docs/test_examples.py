"""The manual's examples, run as written on tiny checkpoints under the names that they use."""

import shutil

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from hubport import CardOptions, Recipe, convert
from tests.docs.pages import PAGES, blocks_in, commands_in, text_of
from tests.families.pytorch import test_state_dict as state_dicts
from tests.families.pytorch.bundle_model import Sampler
from tests.pull.servers import files_of, running_web, sha256, tar_of, zip_of
from tests.standin_hub.server import Reply
from tests.tampering import run_snippet

# Where a page's commands expect a forged checkpoint, and the prefix that they give its files.
CHECKPOINTS = {
    "also-tf.md": [("path/to/checkpoint", "tf1_bert", "bert", {})],
    "fairseq-speech.md": [(".", "fairseq_hubert", "hubert-phones", {"model": "checkpoint_best"})],
    "esm.md": [(".", "fairseq_esm", "esm2", {"renamed": "esm2_t6_8M_UR50D"})],
    "flax.md": [("path/to/folder", "flax_variants", "bert", {})],
    "keras.md": [("path/to/folder", "keras_dozen", "bert", {})],
    "pegasus-funnel.md": [
        ("pegasus_ckpt", "tf1_pegasus", "pegasus", {}),
        ("B4-4-4H768-ELEC-TF", "tf1_funnel", "full", {}),
    ],
    "speech-to-text.md": [
        ("librispeech", "fairseq_s2t", "recogniser", {}),
        ("mustc", "fairseq_s2t", "multilingual", {}),
    ],
    "t5.md": [("t5-small", "tf1_t5", "t5", {})],
    "tensorflow-objects.md": [
        ("bert_en_uncased_L-12_H-768_A-12_4", "tensorflow_objects", "hub", {}),
        ("run", "tensorflow_objects", "garden-classifier", {"ckpt-1": "ckpt-12"}),
        ("electra", "keras_variants", "towers", {"ckpt-1": "ckpt-9"}),
        (".", "tensorflow_objects", "garden-names", {}),
    ],
    "tensorflow-research.md": [
        ("uncased_L-12_H-768_A-12", "tf1_bert", "bert", {}),
        ("mnli", "tf1_bert", "bert-classifier", {"model.ckpt": "model.ckpt-343"}),
        ("electra_small", "tf1_electra", "electra", {}),
    ],
    "xlnet.md": [
        ("xlnet_cased_L-12_H-768_A-12", "tf1_xlnet", "xlnet", {}),
        ("mnli-run", "tf1_xlnet", "xlnet-classifier", {}),
    ],
}
TESTED_APART = {"README.md", "action.md", "bundles.md", "reviewing.md", "sources.md"}
TESTED_APART |= {"fairseq.md", "state-dicts.md", "auditing.md", "own-inputs.md", "organisations.md"}
TESTED_APART |= {"extending.md"}  # in tests/test_plugins.py


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run_all(cli):
    def run_all(page, *flags, replacing=None):
        documents = []
        for words in commands_in(page):
            for written, meant in (replacing or {}).items():
                words = [word.replace(written, meant) for word in words]
            run = cli(*words, *flags, "--json")
            assert run.status == 0, run.stderr
            documents.append(run.json)
        return documents

    return run_all


def test_no_page_with_a_command_is_missed():
    assert set(filter(commands_in, PAGES)) == CHECKPOINTS.keys() | TESTED_APART


@pytest.mark.parametrize("page", CHECKPOINTS)
def test_a_familys_commands_convert(run_all, forged, here, page):
    """Each family's own tests verify it."""
    for place, module, name, renamed in CHECKPOINTS[page]:
        shutil.copytree(forged(module) / name, here / place, dirs_exist_ok=True)
        for old, new in renamed.items():
            for path in list((here / place).glob(f"{old}.*")):
                path.rename(path.with_name(new + path.name.removeprefix(old)))

    converted = run_all(
        page, "--no-verify", replacing={"heads=4": "heads=2", "heads=12": "heads=4"}
    )

    assert all("model.safetensors" in each["files"] for each in converted)


def test_a_model_is_published_and_then_reviewed(run_all, hub, example, here):
    shutil.copytree(example, here / "path/to/checkpoint")

    [published] = run_all("README.md")
    [reviewed] = run_all("reviewing.md", replacing={"org/model": "acme/xlmr", "3": "1"})

    assert published["pr_url"] == f"{hub.url}/acme/xlmr/discussions/1"
    assert published["verdict"] == reviewed["verdict"] == "passed"


def test_a_port_is_audited(run_all, hub, example, here):
    convert(example, port := here / "port", Recipe(verify=False))
    hub.seed("acme/port", {p.name: p for p in port.iterdir() if p.name != "hubport.json"})
    names = {"google-bert/bert-base-uncased": "acme/port", "uncased_L-12_H-768_A-12": str(example)}

    assert [each["verdict"] for each in run_all("auditing.md", replacing=names)] == ["passed"]


def test_own_texts_are_compared(run_all, example, here):
    (here / "checkpoint").symlink_to(example)
    (here / "newstest.en").write_text("The house is small.\n")

    assert [text["agrees"] for text in run_all("own-inputs.md")[0]["texts"]] == [True]


def test_an_organisation_is_scanned_and_converted(run_all, hub, example):
    hub.seed("acme/bert-a", {path.name: path for path in example.iterdir()})

    scanned, published = run_all("organisations.md")

    assert scanned["include"][0]["models"] == published["models"][0]["repo"] == "acme/bert-a"


def test_a_fairseq_plug_in_is_named(run_all, example, here):
    (shutil.copytree(example, here, dirs_exist_ok=True) / "model.pt").rename("checkpoint_best.pt")
    (here / "labbert").mkdir()
    (here / "labbert/__init__.py").touch()

    assert [each["verdict"] for each in run_all("fairseq.md")] == ["passed"]


def test_a_lightning_file_converts(run_all, here):
    config = state_dicts.config(num_labels=2)
    folder = state_dicts.describe(here / "path/to", config)
    torch.save(state_dicts.lightning(state_dicts.state_of(settings=config)), folder / "last.ckpt")
    base = {"google-bert/bert-base-uncased": str(folder)}

    plain, labelled = run_all("state-dicts.md", "--no-verify", replacing=base)

    assert plain["model"]["architecture"] == "BertForSequenceClassification"
    assert labelled["model"]["config"]["id2label"]["value"] == {"0": "no", "1": "yes"}


def test_init_writes_a_project(run_all, cli, example, here):
    shutil.copytree(example, here / "path/to/checkpoint")

    run_all("action.md", replacing={"COMMIT": "a" * 40})

    assert [each["model"] for each in cli("list", "--json").json["include"]] == ["acme/xlmr"]


def test_a_bundle_is_verified_with_its_class(run_all, here):
    saved = {"init_kwargs": {}, "model_state_dict": Sampler().state_dict(), "epoch": 3}
    torch.save(saved, here / "model.pt")
    np.savez(here / "inputs.npz", ids=np.arange(5))
    own_class = {"lab.models:Design": f"{Sampler.__module__}:Sampler"}

    assert [each["verdict"] for each in run_all("bundles.md", replacing=own_class)] == ["passed"]


def test_each_kind_of_source_gives_the_same_model(cli, example, here, monkeypatch):
    release, files = tar_of(files_of(example, "xlmr.base/")), files_of(example)
    ensemble = tar_of(files_of(example, "wmt19/") | {"wmt19/model1.pt": files["model.pt"]})
    checkpoint, vocabulary = files.pop("model.pt"), zip_of(files)
    parts = {"aa": release[:1000], "ab": release[1000:]}
    expected = convert(example, here / "local", Recipe(verify=False)).files
    with running_web() as web:
        monkeypatch.setenv("GITHUB_API_URL", web.url)
        monkeypatch.setenv("HUBPORT_CACHE", str(here / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        web.serve("xlmr.base.tar.gz", release)
        web.serve("ensemble.tar.gz", ensemble)
        web.serve("model.pt", checkpoint)
        web.serve("vocab.zip", vocabulary)
        assets = [{"id": n, "name": f"model.tar.gz.part-{end}"} for n, end in enumerate(parts)]
        web.route("repos/acme/lab/releases/tags/v1", lambda _: Reply({"assets": assets}))
        for number, content in enumerate(parts.values()):
            web.serve(f"repos/acme/lab/releases/assets/{number}", content)

        for words in commands_in("sources.md"):
            digest = sha256(release if "--sha256" in words else vocabulary)
            words = [w.replace("https://example.org", web.url) for w in words]
            run = cli(*(w.replace("$HASH", digest) for w in words), "--no-verify", "--json")
            assert run.json.get("files") == expected, run.stderr


def test_the_python_api(hub, example, here):
    (here / "examples").symlink_to(example.parent)

    printed = run_snippet(text_of("commands.md"), here)

    assert printed.splitlines()[-2:] == ["passed", f"{hub.url}/acme/xlmr/discussions/1"]


def test_a_bundle_is_saved_and_loaded(here):
    assert run_snippet(text_of("bundles.md"), here) == "(3, 5) {'epoch': 3}\n"


def test_the_card_template(example, out, here):
    (here / "card.md").write_text(*blocks_in("cards.md", "jinja"))

    manifest = convert(example, out, Recipe(verify=False, card=CardOptions(template="card.md")))

    assert f"It has {manifest.model.parameters} parameters." in (out / "README.md").read_text()


def test_target_text_has_a_tokenizer_of_its_own(forged, out):
    source = forged("fairseq_translation") / "marian-old"
    convert(source, out, Recipe(verify=False))
    names = {"AutoTokenizer": AutoTokenizer, "repo": out, "text": "the house"}

    exec(*blocks_in("fairseq-generative.md", "python"), names)

    assert names["labels"] != AutoTokenizer.from_pretrained(out)("the house").input_ids
