"""What cannot convert is called by its name, and a head of a fork's own can be left out."""

import shutil

import pytest
import torch

from hubport import Recipe, SourceError, convert, inspect

FOREIGN = {"graph_heads.relations.weight": torch.ones(7, 4), "temperature": torch.ones(1)}
FLAT = {"flat_param_0": torch.ones(64), "decoder.layers.0.flat_param_0": torch.ones(96)}


@pytest.fixture
def altered(forged, tmp_path):
    """A copy of a forged checkpoint's folder, with further tensors or options."""

    def altered(module, name, tensors=(), task=None):
        source = shutil.copytree(forged(module) / name, tmp_path / "source")
        (path,) = source.glob("*.pt")
        state = torch.load(path, weights_only=False)
        state["model"].update(tensors)
        if task:
            state["cfg"]["task"] = {"_name": task}
        torch.save(state, path)
        return source

    return altered


def save_shard(path, weights=FLAT, **entries):
    torch.save({"cfg": {"model": {"_name": "transformer_lm"}}, "model": weights, **entries}, path)
    return path


@pytest.mark.parametrize(
    ("name", "weights", "entries"),
    [
        ("checkpoint_last-shard0.pt", FLAT, {}),
        ("renamed.pt", FLAT, {}),
        ("renamed.pt", {"decoder.embed_tokens.weight": torch.ones(8)}, {"fsdp_metadata": {}}),
    ],
)
def test_an_fsdp_shard_is_named(tmp_path, name, weights, entries):
    with pytest.raises(SourceError, match=r"is an FSDP shard.*consolidate_shard_weights"):
        inspect(save_shard(tmp_path / name, weights, **entries))


@pytest.mark.parametrize(
    ("name", "joined_by"),
    [
        ("checkpoint_last-shard{}.pt", "consolidate_shard"),
        ("reshard-model_part-{}.pt", "metaseq.scripts.convert_to_singleton"),
    ],
)
def test_a_folder_of_fsdp_shards_is_no_choice_of_checkpoints(tmp_path, name, joined_by):
    for rank in range(12):
        save_shard(tmp_path / name.format(rank))

    with pytest.raises(SourceError, match=f"and 11 more are FSDP shards.*{joined_by}"):
        inspect(tmp_path)


def test_a_joined_checkpoint_may_keep_a_shards_name_and_metadata(altered):
    path = altered("fairseq_roberta", "xlmr") / "model.pt"
    state = torch.load(path, weights_only=False)
    torch.save({**state, "fsdp_metadata": {}}, joined := path.with_name("model-shard0.pt"))

    assert inspect(joined).task == "fill-mask"


def test_fairseqs_own_bert_is_named(forged):
    with pytest.raises(SourceError, match=r"'bert_base'.*legacy_masked_lm") as refusal:
        inspect(forged("fairseq_legacy_bert"))

    assert len(str(refusal.value)) < 250


def test_a_roberta_under_the_legacy_task_converts_only_without_a_tokenizer(altered):
    source = altered("fairseq_roberta", "xlmr", task="legacy_masked_lm")
    with pytest.raises(SourceError, match=r"legacy_masked_lm.*--tokenizer none"):
        inspect(source)

    assert inspect(source, Recipe(tokenizer=["none"])).task == "fill-mask"


def dropped(model):
    return {name for group in model.dropped for name in group.names}


def test_a_chosen_head_passes_beside_heads_that_fairseq_cannot_load(altered, out):
    others = {**FOREIGN, "classification_heads.spans.start.weight": torch.ones(1, 4)}

    manifest = convert(altered("fairseq_roberta", "two-heads", others), out, Recipe(part="topics"))

    assert manifest.verdict == "passed"
    assert dropped(manifest.model) >= others.keys()
    assert any("graph_heads, temperature" in doubt for doubt in manifest.model.unproved)


@pytest.mark.parametrize(
    ("module", "name", "task", "inside"),
    [
        ("fairseq_roberta", "xlmr", "fill-mask", "encoder.sentence_encoder.gate"),
        ("fairseq_translation", "fsmt", "translation", "decoder.gate"),
        ("fairseq_language_model", "xglm", "text-generation", "decoder.layers.0.gate"),
        ("fairseq_wav2vec2", "base", "feature-extraction", "feature_extractor.gate"),
    ],
)
def test_only_an_explicit_task_drops_a_module_and_only_outside_the_model(
    altered, module, name, task, inside
):
    source = altered(module, name, FOREIGN)
    with pytest.raises(SourceError, match=f"no place for: graph_heads.*--task {task}"):
        inspect(source)
    assert dropped(inspect(source, Recipe(task=task))) >= FOREIGN.keys()

    shutil.rmtree(source)
    with pytest.raises(SourceError, match=f"no place for: {inside}"):
        inspect(altered(module, name, {**FOREIGN, inside: torch.ones(1)}), Recipe(task=task))


def test_camemberts_dictionary_needs_no_flags(roberta, altered, out, tmp_path):
    source = altered("fairseq_roberta", "overwritten")
    flagged = (source / "dict.txt").read_bytes()
    (source / "dict.txt").write_bytes(flagged.replace(b" #fairseq:overwrite", b""))

    manifest = convert(source, out)
    convert(roberta / "overwritten", same := tmp_path / "flagged", Recipe(verify=False))

    assert manifest.verdict == "passed"
    assert (out / "tokenizer.json").read_bytes() == (same / "tokenizer.json").read_bytes()
    assert any("take a second id" in doubt for doubt in manifest.model.unproved)
