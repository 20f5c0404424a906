"""A real model with one position on a knife's edge, against itself in float64."""

import copy

import numpy as np
import pytest
import torch
import transformers

from hubport.parity.target import Target
from hubport.reference.workers.recording import Batch, Output, Recording
from hubport.targets.transformers.comparison import compare

UNSTABLE, RARE = 1, 2
TEXTS, LENGTH = 5, 40


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    config = transformers.BertConfig(vocab_size=30, num_attention_heads=2, **sizes)
    config.tie_word_embeddings = False
    model = transformers.BertForMaskedLM(config).eval().requires_grad_(False)
    # Its norm takes this away again, and blows up what rounding is left.
    model.get_input_embeddings().weight[UNSTABLE] += 100
    return model


@pytest.fixture
def recording(model):
    ids = np.random.RandomState(0).randint(3, 30, (TEXTS, LENGTH))
    ids[1, 7], ids[3, 20] = UNSTABLE, RARE
    mask = np.arange(LENGTH) < np.array([[40], [30], [35], [40], [25]])
    inputs = {"input_ids": ids, "attention_mask": mask.astype(int)}
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    exact = copy.deepcopy(model).double()(**tensors, output_hidden_states=True)
    outputs = {f"hidden_states.{n}": Output.of(s, mask) for n, s in enumerate(exact.hidden_states)}
    outputs["logits"] = Output.of(exact.logits, mask)
    return Recording("float64", [], [Batch(inputs, outputs)])


def judge(model, recording, folder):
    model.save_pretrained(folder)
    return compare(folder, Target("AutoModelForMaskedLM"), lambda: recording)


def test_the_unstable_position_is_set_aside(model, recording, tmp_path):
    report = judge(model, recording, tmp_path)

    assert report.verdict == "passed"
    assert {check.detail for check in report.checks if check.tolerance} == {
        "1 of 170 positions set aside as unstable in float32"
    }


@pytest.mark.parametrize("token", [RARE, UNSTABLE])
def test_a_fault_at_a_single_position_fails_all_the_same(model, recording, tmp_path, token):
    model.get_input_embeddings().weight[token, 0] += 1e-3

    assert judge(model, recording, tmp_path).first_failure.name == "embeddings"
