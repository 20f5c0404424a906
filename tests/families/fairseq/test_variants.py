"""The vocabularies and checkpoint formats that any fairseq family may have, on a RoBERTa."""

import re

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from hubport import convert, inspect
from hubport.testing import check_family
from tests.families.fairseq.support import assert_keeps_the_save_dir_back
from tests.families.fairseq.test_roberta import UNVERIFIED, config_of


@pytest.mark.parametrize(
    ("name", "architecture", "config"),
    [
        ("aligned", "XLMRobertaForMaskedLM", {}),
        ("overwritten", "XLMRobertaForMaskedLM", {"bos_token_id": 5, "eos_token_id": 6}),
        ("sentencepiece-bpe", "XLMRobertaForMaskedLM", {}),
        ("published-gpt2", "RobertaForMaskedLM", {}),
        ("words", "RobertaForMaskedLM", {}),
        ("version-0.9", "XLMRobertaForMaskedLM", {}),
        ("hydra", "XLMRobertaForMaskedLM", {}),
        ("omegaconf", "XLMRobertaForMaskedLM", {}),
        ("half", "XLMRobertaForMaskedLM", {"dtype": "float32"}),
    ],
)
def test_matches_fairseq(roberta, tmp_path, name, architecture, config):
    checked = check_family(roberta / name, tmp_path, mutants=0)

    assert config_of(checked.folder).items() >= {"architectures": [architecture], **config}.items()
    assert re.search(r"tensor\(|'score'", checked.printed)
    assert_keeps_the_save_dir_back(checked.folder)


def test_an_aligned_dictionary_gets_no_extra_rows(roberta, out):
    convert(roberta / "aligned", out, UNVERIFIED)

    symbols = (roberta / "aligned/dict.txt").read_text().count("\n")
    assert config_of(out)["vocab_size"] == len(AutoTokenizer.from_pretrained(out)) == symbols + 5


def test_half_precision_is_stored_as_it_came(roberta, out):
    convert(roberta / "half", out, UNVERIFIED)

    assert {t.dtype for t in load_file(out / "model.safetensors").values()} == {torch.float16}


def test_borrowing_gpt2s_files_is_listed_as_unproved(roberta):
    assert "GPT-2" in inspect(roberta / "published-gpt2").unproved[0]
    assert "GPT-2" not in str(inspect(roberta / "classifier").unproved)
