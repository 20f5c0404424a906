"""ELECTRA, against the graph in its own checkpoint."""

import pytest
import torch

from hubport import SourceError
from hubport.testing import check_family
from tests.families.tf1.test_planning import HEADS, adding


def test_matches_its_graph(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("electra"), tmp_path)

    assert checked.manifest.model.architecture == "ElectraForPreTraining"
    assert "('[CLS]', " in checked.printed


def task_layers(name, **outputs):
    kernels = {f"task_specific/{name}/{layer}/kernel": (32, n) for layer, n in outputs.items()}
    return kernels | {f"task_specific/{name}/{layer}/bias": (n,) for layer, n in outputs.items()}


def test_hparams_give_each_tower_its_own_head_count(plan):
    hparams = {"model_size": "small", "model_hparam_overrides": HEADS | {"hidden_size": 32}}
    counts = [
        plan("electra", files={"hparams.json": hparams}, graph=False, part=part).settings
        for part in ("discriminator", "generator")
    ]

    assert [settings["num_attention_heads"] for settings in counts] == [4, 1]


def test_electras_linear_classifier_is_computed_by_two_layers(plan):
    change = adding(task_layers("mnli", dense=3))
    conversion = plan("electra", change=change, task="text-classification")
    source, target = (
        {name: torch.tensor(t.read()) for name, t in tensors.items() if "/adam" not in name}
        for tensors in (conversion.plan.sources, conversion.plan.targets)
    )
    states = torch.linspace(-2, 2, 5 * 32).reshape(5, 32)

    inner = states @ target["classifier.dense.weight"].T + target["classifier.dense.bias"]
    logits = torch.nn.functional.gelu(inner) @ target["classifier.out_proj.weight"].T
    torch.testing.assert_close(
        logits + target["classifier.out_proj.bias"],
        states @ source["task_specific/mnli/dense/kernel"]
        + source["task_specific/mnli/dense/bias"],
    )


def test_part_chooses_among_electras_tasks(plan):
    spans, joint = task_layers("a", dense=1, dense_1=1), task_layers("b", dense=1, e=512, f=1)
    change = adding(spans | joint)

    with pytest.raises(SourceError, match="--part: a, b"):
        plan("electra", change=change)
    assert plan("electra", change=change, part="a").task == "question-answering"
    dropped = plan("electra", change=change, part="b").plan.dropped
    assert [set(names) for why, names in dropped.items() if "no class" in why] == [set(joint)]
