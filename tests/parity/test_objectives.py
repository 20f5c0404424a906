"""Each loss that is derived from recorded logits, against the class that trains on it."""

from dataclasses import replace

import pytest
import torch
import transformers

from forge.keras_configs import BART, BERT, GPT, VIT, WAVEFORM
from hubport.parity.converted import ConvertedModel
from hubport.parity.loss import compare_loss, with_losses
from hubport.parity.target import Target
from hubport.reference.workers.recording import Batch, Output, Recording
from hubport.reference.workers.text_batches import random_batches, sample_of

SIZES = {"bart": BART, "gpt2": GPT, "vit": VIT, "wav2vec2": WAVEFORM}
MULTI_LABEL = {"problem_type": "multi_label_classification", "num_labels": 3}
REGRESSION = {"problem_type": "regression", "num_labels": 3}


def inputs_for(model):
    if model.main_input_name == "input_ids":
        batch = random_batches(range(4, 100), 20, pad=1)[0]
        return {"input_ids": batch.ids, "attention_mask": batch.mask}
    shape = (3, 16, 16) if model.main_input_name == "pixel_values" else (2000,)
    return {model.main_input_name: torch.randn(3, *shape).numpy()}


def recorded(family, head, settings, folder):
    """A random model, and a recording of some of its logits that states these settings."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES.get(family, BERT) | settings)
    target = Target(f"AutoModelFor{head}")
    original = getattr(transformers, target.auto_class).from_config(config)
    for parameter in original.eval().requires_grad_(False).parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    original.save_pretrained(folder)
    inputs = inputs_for(original)
    sample = sample_of(inputs["attention_mask"], 30) if "attention_mask" in inputs else None
    outputs = {
        name: Output.of(logits, sample if logits.ndim == 3 else None)
        for name, logits in original(**{k: torch.tensor(v) for k, v in inputs.items()}).items()
        if name.endswith("logits")
    }
    recording = Recording("the original", [], [Batch(inputs, outputs)], config=settings)
    return ConvertedModel(folder, target), with_losses(recording, target)


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("bert", "MaskedLM", {}),
        ("bert", "TokenClassification", {}),
        ("bert", "SequenceClassification", {}),
        ("bert", "SequenceClassification", {"num_labels": 1}),
        ("bert", "SequenceClassification", MULTI_LABEL),
        ("bert", "SequenceClassification", REGRESSION),
        ("bert", "QuestionAnswering", {}),
        ("bert", "PreTraining", {}),
        ("albert", "PreTraining", {}),
        ("electra", "PreTraining", {}),
        ("gpt2", "CausalLM", {}),
        ("vit", "ImageClassification", {}),
        ("wav2vec2", "CTC", {}),
        ("wav2vec2", "CTC", {"ctc_loss_reduction": "mean", "pad_token_id": 4}),
    ],
)
def test_the_class_gives_the_derived_loss_and_no_other(out, family, head, settings):
    model, recording = recorded(family, head, settings, out)
    [loss] = recording.losses
    other = replace(recording, losses=[replace(loss, value=loss.value * 1.01)])

    [check] = compare_loss(model, recording).checks

    assert check.passed
    assert check.error <= check.tolerance
    assert not compare_loss(model, other).passed
    assert model.module.config.problem_type == settings.get("problem_type")


@pytest.mark.parametrize(
    ("family", "head", "settings", "fault"),
    [
        ("bert", "SequenceClassification", MULTI_LABEL, {"problem_type": "regression"}),
        ("bert", "SequenceClassification", REGRESSION, {"problem_type": None}),
        ("wav2vec2", "CTC", {}, {"pad_token_id": 1}),
        ("wav2vec2", "CTC", {}, {"ctc_loss_reduction": "mean"}),
    ],
)
def test_a_setting_that_only_training_reads_fails(out, family, head, settings, fault):
    model, recording = recorded(family, head, settings, out)

    model.module.config.update(fault)

    assert not compare_loss(model, recording).passed


def test_a_class_with_its_own_loss_is_a_warning_only_if_the_source_chose_it(out):
    """BartForCausalLM does not shift its labels."""
    model, recording = recorded("bart", "CausalLM", {}, out)

    findings = compare_loss(model, replace(recording, is_same_class=True))

    assert findings.passed
    assert "its own definition" in findings.warnings[0]
    assert not compare_loss(model, recording).passed


def test_a_user_who_sets_the_problem_type_gets_no_comparison_with_the_originals(out):
    model, recording = recorded("bert", "SequenceClassification", {}, out)
    target = replace(model.target, overridden=("problem_type",))

    assert with_losses(replace(recording, losses=[]), target).losses == []
