"""The conformance test can fail, at each of its steps."""

import subprocess
import sys

import pytest
import torch
import transformers

from hubport import Recipe
from hubport.parity.findings import Findings
from hubport.recipe import CardOptions
from hubport.testing import check_family


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A model whose original needs no runtime."""
    folder = tmp_path_factory.mktemp("bert")
    torch.manual_seed(0)
    sizes = {"vocab_size": 20, "hidden_size": 8, "intermediate_size": 12}
    layers = {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 16}
    model = transformers.BertModel(transformers.BertConfig(**sizes, **layers))
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def blind_parity(monkeypatch):
    """A comparison that passes whatever the outputs are."""
    add_stage = Findings.add_stage

    def add_as_passed(findings, *stage):
        add_stage(findings, *stage)
        findings.checks = [check.model_copy(update={"passed": True}) for check in findings.checks]

    monkeypatch.setattr(Findings, "add_stage", add_as_passed)


def with_card(text, folder):
    (template := folder / "card.md").write_text(text)
    return Recipe(card=CardOptions(template=template))


def test_a_surviving_mutant_fails_unless_it_has_a_reason(source, tmp_path, blind_parity):
    with pytest.raises(AssertionError, match=r"passes these mutants:\n  \S+ in the "):
        check_family(source, tmp_path, mutants=4)

    checked = check_family(source, tmp_path, mutants=4, harmless={"Nothing matters.": [".*"]})

    assert len(checked.mutants) == 4
    assert "harmless" in checked.mutants.values()


def test_a_snippet_that_does_not_run_fails(source, tmp_path):
    recipe = with_card("```python\nimport no_such_module\n```", tmp_path)

    with pytest.raises(AssertionError, match=r"snippet raises .*no_such_module"):
        check_family(source, tmp_path, recipe)


def test_a_path_of_this_machine_fails(source, tmp_path):
    with pytest.raises(AssertionError, match=r"README\.md names a path"):
        check_family(source, tmp_path, with_card(f"Trained in {source}.", tmp_path))


def test_a_conversion_that_fails_parity_fails(source, tmp_path):
    with pytest.raises(AssertionError, match="parity failed at layer 1"):
        check_family(source, tmp_path, Recipe(set={"hidden_act": "relu"}))


def test_an_unverified_conversion_fails(source, tmp_path):
    with pytest.raises(AssertionError, match="compared with no original"):
        check_family(source, tmp_path, Recipe(verify=False))


def test_it_imports_no_test_runner():
    script = "import sys, hubport.testing; sys.exit('pytest' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
