import json
import logging

import h5py
import pytest
import torch

from hubport import convert, inspect, load_model
from hubport.pull import pull
from hubport.recipe import Recipe
from hubport.sources.finding import find_checkpoint
from tests.families.pytorch.bundle_model import Sampler
from tests.pull.servers import cut, files_of, sha256, tar_of, zip_of
from tests.standin_hub.server import Reply


def test_converts_a_url_and_refuses_a_wrong_hash(cli, web, release, example, out, tmp_path):
    url = web.serve("xlmr.base.tar.gz", release)

    refused = cli("convert", url, out, "--sha256", "0" * 64, "--no-verify")
    assert (refused.status, out.exists()) == (3, False)
    assert sha256(release) in refused.stderr

    assert cli("convert", url, out, "--sha256", sha256(release), "--no-verify").status == 0
    manifest = json.loads((out / "hubport.json").read_text())
    assert manifest["pulled"] == {"location": url, "sha256": sha256(release)}
    assert manifest["files"] == convert(example, tmp_path / "local", Recipe(verify=False)).files
    assert len(web.requests) == 1


def test_secrets_reach_nothing_but_their_server(cli, web, other_web, release, out, cache, caplog):
    caplog.set_level(logging.DEBUG)
    signed = {"Location": other_web.serve("blob", release) + "?sig=s3cr3t"}
    url = web.route("model.tar.gz", lambda _: Reply(b"", 302, signed))
    url = url.replace("://", "://me:s3cr3t@") + "?token=s3cr3t"
    other_web.faults.extend([cut(1000), lambda _: Reply(b"", 403)])

    runs = [cli("convert", url, out, "--no-verify", "--json") for _ in range(2)]

    assert [run.status for run in runs] == [4, 0]
    assert all(each.token and each.query["token"] for each in web.requests)
    assert not any(each.token for each in other_web.requests)
    paths = [*out.rglob("*"), *cache.rglob("*")]
    assert "s3cr3t" not in f"{runs} {caplog.text} {paths}"
    assert not any(b"s3cr3t" in path.read_bytes() for path in paths if path.is_file())


def test_a_nameless_checkpoint_takes_its_vocabulary_from_urls(web, example):
    files = files_of(example)
    checkpoint = web.serve("download", files.pop("model.pt"))
    one_by_one = [web.serve(name, content) for name, content in files.items()]
    packed = web.serve("vocabulary.zip", zip_of(files))

    for tokenizer in (one_by_one, [packed]):
        assert inspect(checkpoint, Recipe(tokenizer=tokenizer)) == inspect(example)


def test_a_nameless_hdf5_file_is_known_by_its_content(web, tmp_path):
    h5py.File(tmp_path / "weights", "w").close()

    assert pull(web.serve("download", (tmp_path / "weights").read_bytes())).path.suffix == ".h5"


def test_finds_the_checkpoint_in_a_zip_as_google_packs_it(web):
    names = ["bert_config.json", "vocab.txt"]
    names += [f"bert_model.ckpt.{part}" for part in ("index", "meta", "data-00000-of-00001")]
    url = web.serve("bert.zip", zip_of({f"uncased_L-2/{name}": b"" for name in ["", *names]}))

    for location in (url, f"{url}#path=uncased_L-2/bert_model.ckpt"):
        assert find_checkpoint(pull(location).path).match("uncased_L-2/bert_model.ckpt.index")


@pytest.mark.parametrize("under", ["", "dist/model/"])
def test_a_packed_conversion_is_published_as_it_is(cli, hub, web, example, out, under):
    manifest = convert(example, out, Recipe(verify=False))
    url = web.serve("out.tar.gz", tar_of(files_of(out, under) | {"._dist": b""}))

    assert cli("publish", "acme/xlmr", "--from", url).status == 1
    assert cli("publish", "acme/xlmr", "--from", url, "--allow-unverified", "--direct").status == 0
    assert json.loads(hub.read("acme/xlmr", "hubport.json"))["sources"] == manifest.sources


def test_load_model_takes_a_url(web, tmp_path):
    state = Sampler().state_dict()
    torch.save({"init_kwargs": {}, "model_state_dict": state}, tmp_path / "bundle.pt")
    url = web.serve("download", (tmp_path / "bundle.pt").read_bytes())

    loaded = load_model(Sampler, f"{url}?sig={'0' * 500}")

    torch.testing.assert_close(loaded.state_dict(), state, rtol=0, atol=0)
