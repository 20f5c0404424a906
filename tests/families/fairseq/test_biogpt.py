"""BioGPT, and its fine-tunes, whose plug-in task adds a prompt to the dictionary and the text."""

import shutil
from argparse import Namespace

import pytest
import torch

from hubport import convert, inspect
from hubport.testing import check_family
from tests.families.fairseq.support import CHECKPOINT, with_options
from tests.families.fairseq.test_releases import says, tokens

pytestmark = pytest.mark.xdist_group("language model")

ARCHITECTURE = "transformer_lm_prompt_biogpt"


@pytest.fixture(scope="module")
def pretrained(forged):
    return forged("fairseq_biogpt")


def fine_tuned(pretrained, folder, more_rows, **prompt):
    shutil.copytree(pretrained, folder)
    state = torch.load(folder / CHECKPOINT, weights_only=False)
    model, weights = state["cfg"]["model"], state["model"]
    (vars(model) if isinstance(model, Namespace) else model).update(_name=ARCHITECTURE)
    state["cfg"]["task"] = {"_name": "language_modeling_prompt", "source_lang": "x", **prompt}
    table = weights["decoder.embed_tokens.weight"]
    table = torch.cat([table, table[4 : 4 + more_rows].flip(1)])
    weights["decoder.embed_tokens.weight"] = weights["decoder.output_projection.weight"] = table
    torch.save(state, folder / CHECKPOINT)
    return folder


def test_biogpt_becomes_its_own_class_with_tied_embeddings(pretrained, tmp_path):
    model = check_family(pretrained, tmp_path, mutants=0).manifest.model

    keys = ("tie_word_embeddings", "hidden_dropout_prob", "attention_probs_dropout_prob")
    assert model.architecture == "BioGptForCausalLM"
    assert [model.config[key].value for key in keys] == [True, 0.2, 0.3]


@pytest.mark.parametrize("options", [{"activation_fn": "relu"}, {"no_scale_embedding": True}])
def test_a_model_that_differs_from_it_becomes_opt(pretrained, tmp_path, options):
    source = with_options(pretrained, tmp_path / "source", **options)

    assert inspect(source).architecture == "OPTForCausalLM"


@pytest.mark.parametrize(
    ("prompt", "more_rows", "framed"),
    [
        ({"learned_prompt": 2}, 2, ["</s>", "...", "learned1", "learned2"]),
        ({"learned_prompt": 1, "prefix": True}, 2, ["</s>", "learned1", "...", "<seqsep>"]),
        ({"manual_prompt": "▁ verdict:"}, 1, ["</s>", "..."]),
    ],
)
def test_a_fine_tune_passes_without_its_plug_in(
    pretrained, tmp_path, out, prompt, more_rows, framed
):
    manifest = convert(fine_tuned(pretrained, tmp_path / "source", more_rows, **prompt), out)

    assert (manifest.verdict, manifest.model.architecture) == ("passed", "BioGptForCausalLM")
    assert tokens(out) == framed
    assert says(manifest.model.unproved, ARCHITECTURE)
    assert says(manifest.warnings, "adds no prompt") == ("manual_prompt" in prompt)
