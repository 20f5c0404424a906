"""Checkpoints that are not what they should be."""

import os
import shutil

import pytest
import torch

from hubport import Recipe, RuntimeSetupError, SourceError, convert, inspect

LAYER = "encoder.sentence_encoder.layers.1"


@pytest.fixture
def altered(roberta, tmp_path):
    """Gives a copy of a checkpoint's folder, with `change(state)` applied."""

    def altered(change):
        source = shutil.copytree(roberta / "xlmr", tmp_path / "source")
        state = torch.load(source / "model.pt", weights_only=False)
        state = {key: state[key] for key in ("cfg", "model")}
        change(state)
        torch.save(state, source / "model.pt")
        return source

    return altered


def replacing(name, make):
    return lambda state: state["model"].update({name: make(state["model"].get(name))})


def setting(**options):
    return lambda state: vars(state["cfg"]["model"]).update(options)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state["model"].pop(f"{LAYER}.fc2.bias"), f"missing .*{LAYER}.fc2.bias"),
        (replacing(f"{LAYER}.adapter.weight", lambda _: torch.ones(2)), "no place for.*adapter"),
        (replacing(f"{LAYER}.fc1.weight", lambda weight: weight[:40]), r"gives \(40, 32\)"),
        (replacing(f"{LAYER}.fc1.bias", lambda bias: bias / 0), "NaN or infinite"),
        (replacing("encoder.lm_head.weight", lambda weight: weight + 1), "should be tied"),
        (setting(encoder_layers=3), "encoder_layers is 3"),
        (setting(encoder_attention_heads=None), "--set num_attention_heads"),
        (setting(encoder_layers_to_keep="1"), "encoder_layers_to_keep"),
        (setting(dropout=float("nan")), "dropout is nan"),
        (setting(activation_fn="snake"), "snake"),
        (lambda state: state.update(cfg=None), "config is empty"),
        (lambda state: state.update(cfg={"model": {"_name": "lstm"}}, model={}), "'lstm'"),
    ],
)
def test_is_refused(altered, out, change, cause):
    with pytest.raises(SourceError, match=cause):
        convert(altered(change), out, Recipe(verify=False))

    assert [path.name for path in out.parent.iterdir()] == ["source"]


def test_a_flat_namespace_is_read_whatever_else_it_holds(altered, out):
    def flatten(state):
        setting(print_alignment=False, encoder_layers_to_keep="0,2", encoder_layers=3)(state)
        state["args"] = state.pop("cfg")["model"]

    manifest = convert(altered(flatten), out)

    assert manifest.verdict == "passed"
    assert [doubt for doubt in manifest.model.unproved if "sentencepiece" not in doubt] == []


def test_a_head_count_that_only_the_user_knows_is_unproved(altered, out):
    source = altered(setting(encoder_attention_heads=None))

    manifest = convert(source, out, Recipe(set={"num_attention_heads": 4}))

    assert manifest.verdict == "passed"
    assert "attention heads" in manifest.model.unproved[0]


@pytest.mark.parametrize("named", ["sentencepiece", "hf_byte_bpe"])
def test_gpt2s_files_are_not_borrowed_for_another_subword_model(roberta, tmp_path, named):
    source = shutil.copytree(roberta / "published-gpt2", tmp_path / "source")
    state = torch.load(source / "model.pt", weights_only=False)
    state["cfg"]["bpe"] = {"_name": named}
    torch.save(state, source / "model.pt")

    with pytest.raises(SourceError, match="dictionary holds"):
        inspect(source)


class Command:
    def __init__(self, line):
        self.line = line

    def __reduce__(self):
        return os.system, (self.line,)


def test_nothing_in_a_checkpoint_runs_on_either_side(altered, out, tmp_path):
    marker, plugin = tmp_path / "ran", tmp_path / "plugin"
    plugin.mkdir()
    (plugin / "__init__.py").write_text(f"open({str(marker)!r}, 'w')")

    def plant(state):
        state["extra_state"] = Command(f"touch {marker}")
        state["cfg"]["common"]["user_dir"] = str(plugin)
        setting(user_dir=str(plugin), note=Command(f"touch {marker}"))(state)

    assert convert(altered(plant), out).verdict == "passed"
    assert not marker.exists()


def test_an_architecture_from_a_plug_in_needs_the_plug_in(altered, out):
    with pytest.raises(RuntimeSetupError, match=r"roberta_custom.*--user-dir"):
        convert(altered(setting(_name="roberta_custom", arch="roberta_custom")), out)
