"""ESM-1b, ESM-1v and ESM-2, against fair-esm."""

import pytest
import torch
from safetensors.torch import load_file

from hubport import Recipe, convert
from hubport.testing import check_family
from tests.families.fairseq.speech import nudging
from tests.families.fairseq.support import checks_of, failures_with

WORDS = "esm.embeddings.word_embeddings.weight"


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_esm")


def test_esm2_matches_fair_esm(sources, tmp_path, out):
    checked = check_family(sources / "esm2", tmp_path)

    assert "contacts" in checks_of(checked)
    assert checked.printed.endswith("torch.Size([1, 35, 35])\n")
    assert "contacts" in failures_with(nudging("regression.weight"), checked.folder, out)


def test_esm1b_loses_the_embedding_of_its_mask_as_in_fair_esm(sources, tmp_path):
    checked = check_family(sources / "esm1b", tmp_path, mutants=8)

    assert checked.manifest.model.config["emb_layer_norm_before"].value is True
    assert not load_file(checked.folder / "model.safetensors")[WORDS][-1].any()


def test_the_mask_keeps_its_embedding_where_the_head_is_a_copy(sources, tmp_path, out):
    saved = torch.load(sources / "esm1v/esm1v.pt", weights_only=False)
    saved["model"] = {name: tensor.clone() for name, tensor in saved["model"].items()}
    torch.save(saved, source := tmp_path / "esm1v.pt")

    assert convert(source, out).verdict == "passed"
    assert load_file(out / "model.safetensors")[WORDS][-1].any()


def test_esm1v_has_no_contacts_and_says_so(sources, tmp_path):
    checked = check_family(
        sources / "esm1v", tmp_path, Recipe(task="feature-extraction"), mutants=0
    )

    assert "contacts" not in checks_of(checked)
    assert any("predict_contacts" in warning for warning in checked.manifest.warnings)
