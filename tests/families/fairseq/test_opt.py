"""OPT from metaseq's restored.pt, with its options and as a bare state dict."""

import json
import shutil

import pytest
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer

from hubport import Recipe, SourceError, inspect
from hubport.testing import check_family
from tests.families.fairseq.support import failures_with, swapping

TEXT = " The capital of Peru,  déjà vu!\n"
HARMLESS = {
    "No input looks the row up: positions start at 2.": [r".*embed_positions.weight\[[01]\]"]
}


@pytest.fixture(scope="module")
def sources(forged):
    return forged("fairseq_opt")


def test_fused_attention_matches_and_ids_are_those_of_metaseqs_tokenizer(sources, tmp_path, out):
    checked = check_family(source := sources / "megatron", tmp_path, harmless=HARMLESS)

    own = ByteLevelBPETokenizer(str(source / "gpt2-vocab.json"), str(source / "gpt2-merges.txt"))
    assert AutoTokenizer.from_pretrained(checked.folder)(TEXT).input_ids == [
        2,
        *own.encode(TEXT).ids,
    ]
    assert checked.manifest.model.architecture == "OPTForCausalLM"
    assert checked.manifest.model.unproved == []
    spoil = swapping("0.self_attn.q_proj.weight", "0.self_attn.k_proj.weight")
    assert "layer 1" in failures_with(spoil, checked.folder, out)


def test_what_a_bare_state_dict_does_not_say_is_unproved(sources, tmp_path):
    with pytest.raises(SourceError, match="--set num_attention_heads"):
        inspect(sources / "bare")

    recipe = Recipe(set={"num_attention_heads": 4})
    model = check_family(sources / "bare", tmp_path, recipe, mutants=0).manifest.model

    assert model.config["do_layer_norm_before"].value is False
    assert (
        [doubt for doubt in model.unproved if "ReLU" in doubt or "heads" in doubt]
        == model.unproved
        != []
    )


def test_shards_are_refused_by_name_unless_they_have_been_joined(sources, tmp_path):
    source = shutil.copytree(sources / "megatron", tmp_path / "source")
    for part in range(2):
        (source / f"reshard-model_part-{part}.pt").touch()
    assert inspect(source).origin == "fairseq OPT"

    (source / "restored.pt").unlink()
    with pytest.raises(SourceError, match=r"FSDP shards.*convert_to_singleton"):
        inspect(source)


def test_gpt2s_own_vocabulary_is_refused(sources, tmp_path):
    source = shutil.copytree(sources / "megatron", tmp_path / "source")
    tokens = list(json.loads((path := source / "gpt2-vocab.json").read_bytes()))[4:]
    path.write_text(json.dumps({token: index for index, token in enumerate(tokens)}))

    with pytest.raises(SourceError, match="does not start with <s>"):
        inspect(source)
