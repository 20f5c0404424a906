"""The stand-in with its other clients: transformers, another process, plain HTTP."""

import os
import subprocess
import sys

import httpx2
import pytest

from tests.docs.pages import blocks_in
from tests.standin_hub.server import refusal

REPO = "acme/model"


def test_transformers_loads_the_pull_request(hub, publish, tmp_path):
    import torch
    from transformers import AutoModelForMaskedLM, AutoTokenizer, BertConfig, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "hello", "hub"]
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=8,
        intermediate_size=8,
        num_attention_heads=2,
        num_hidden_layers=1,
    )
    original = AutoModelForMaskedLM.from_config(config).eval()
    original.save_pretrained(tmp_path, max_shard_size="10KB")
    BertTokenizer(vocab={word: id_ for id_, word in enumerate(words)}).save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()

    publish({path.name: path.read_bytes() for path in tmp_path.iterdir()}, private=True)

    inputs = AutoTokenizer.from_pretrained(REPO, revision="refs/pr/1")(
        "hello hub", return_tensors="pt"
    )
    loaded = AutoModelForMaskedLM.from_pretrained(REPO, revision="refs/pr/1")
    assert inputs.input_ids.tolist() == [[2, 5, 6, 3]]
    torch.testing.assert_close(loaded(**inputs).logits, original(**inputs).logits)


def test_the_environment_points_another_process_at_it(hub):
    script = "import huggingface_hub as hf; print(hf.whoami()['name'])"

    output = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | hub.environment(hub.add_user("bob"))
    )

    assert output.split() == [b"bob"]


@pytest.mark.parametrize("name", ["notes.txt", "model.safetensors"])
@pytest.mark.parametrize(("span", "part"), [("2-4", b"234"), ("7-", b"789"), ("-2", b"89")])
def test_it_serves_ranges(hub, name, span, part):
    hub.seed(REPO, {name: "0123456789"})

    response = httpx2.get(
        f"{hub.url}/{REPO}/resolve/main/{name}",
        headers={"Range": f"bytes={span}"},
        follow_redirects=True,
    )

    assert (response.status_code, response.content) == (206, part)


def test_the_manuals_example_passes(hub, publish):
    names = {"refusal": refusal}
    exec(*blocks_in("publishing.md", "python"), names)

    names["test_a_busy_hub_gets_one_pull_request"](hub, publish)
