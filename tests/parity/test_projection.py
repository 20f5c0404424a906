"""The projection onto the vocabulary runs only where its scores are compared."""

import numpy as np
import pytest
import torch
import transformers

from hubport.parity.converted import ConvertedModel
from hubport.parity.target import Target
from hubport.reference.workers.recording import Output

IDS = np.arange(24).reshape(3, 8)
COMPARED = IDS % 5 == 0


def save_bert(head, folder):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=30, num_attention_heads=2, **sizes)
    model = getattr(transformers, f"BertFor{head}")(config).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("head", "name", "projected"),
    [
        ("MaskedLM", "logits", COMPARED.sum()),
        ("PreTraining", "prediction_logits", COMPARED.sum()),
        ("PreTraining", "hidden_states.1", 0),
    ],
)
def test_the_values_are_those_of_a_whole_run(tmp_path, head, name, projected):
    whole = save_bert(head, tmp_path)(torch.tensor(IDS), output_hidden_states=True)
    expected = Output.of(whole.get(name, whole.hidden_states[1]), COMPARED)
    converted, sizes_seen = ConvertedModel(tmp_path, Target(f"AutoModelFor{head}")), []
    converted.module.get_output_embeddings().register_forward_hook(
        lambda _, __, scores: sizes_seen.append(scores.shape[:-1].numel())
    )

    values = converted.run({"input_ids": IDS}, {name: expected}, "float32")

    np.testing.assert_allclose(values[name], expected.values, atol=1e-6)
    assert sizes_seen == [projected]


@pytest.mark.parametrize(
    ("head", "name"), [("MaskedLM", "logits"), ("PreTraining", "prediction_logits")]
)
def test_scores_of_another_width_are_refused_by_name(tmp_path, head, name):
    save_bert(head, tmp_path)
    converted = ConvertedModel(tmp_path, Target(f"AutoModelFor{head}"))
    wider = Output.of(np.zeros((*IDS.shape, 31), np.float32), COMPARED)

    with pytest.raises(ValueError, match=f"^{name} has 30 columns; the original has 31"):
        converted.run({"input_ids": IDS}, {name: wider}, "float32")
