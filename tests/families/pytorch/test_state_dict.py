"""State dicts of transformers models, as training loops and Lightning save them."""

import shutil
from argparse import Namespace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

from hubport import ParityError, Recipe, SourceError, UsageError, convert, inspect, verify
from hubport.pipeline.planning import plan_in_place
from hubport.progress import SILENT
from hubport.testing import check_family
from tests.ordinary_sources import WORDS

LABELS = {0: "no", 1: "maybe", 2: "yes"}
SIZES = {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 48}


def config(**settings):
    shape = {"vocab_size": len(WORDS), "num_hidden_layers": 2, "num_attention_heads": 2}
    return BertConfig(**SIZES | shape | settings)


def state_of(model_class=BertForSequenceClassification, settings=None, seed=0):
    torch.manual_seed(seed)
    model = model_class(settings or config(id2label=LABELS))
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    return model.state_dict()


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def describe(folder, settings):
    settings.save_pretrained(folder)
    BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(folder)
    return folder


class Hyperparameters(dict):
    """Like Lightning's AttributeDict, a class that no reader may import."""


def lightning(state):
    return {
        "epoch": 2,
        "state_dict": state,
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(3)}}}],
        "hyper_parameters": Hyperparameters(data="/home/someone/secret"),
    }


@pytest.fixture(scope="module")
def state():
    return state_of()


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return describe(tmp_path_factory.mktemp("base"), config(architectures=["BertForMaskedLM"]))


@pytest.fixture
def save(tmp_path):
    def save(content, name="last.ckpt", *, described=True):
        (folder := tmp_path / "run").mkdir(exist_ok=True)
        if described:
            describe(folder, config(id2label=LABELS))
        torch.save(content, folder / name)
        return folder / name

    return save


def assert_holds(folder, state):
    torch.testing.assert_close(load_file(folder / "model.safetensors"), dict(state), rtol=0, atol=0)


def test_a_lightning_file_matches_transformers(state, save, tmp_path):
    source = save(lightning(under("model.", state))).parent

    model = check_family(source, tmp_path, mutants=0).manifest.model

    assert model.architecture == "BertForSequenceClassification"
    assert model.left_out == ["epoch", "hyper_parameters", "optimizer_states"]
    assert "no code of its own" in " ".join(model.unproved)


LAYOUTS = {
    "model.pth": lambda state: state,
    "weights.bin": lambda state: under("module._orig_mod.model.", state),
    "pytorch_model.bin": lambda state: under("module.", state),
    "step.pt": lambda state: {"model_state_dict": state, "loss": torch.tensor(0.1)},
    "script.pt": lambda state: {"model": state, "args": Namespace(lr=0.1)},
    "nested.pt": lambda state: {"state": {"net": under("net.", state), "step": 1}},
    "compiled.pt": lambda state: {k.replace("bert.", "bert._orig_mod."): state[k] for k in state},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_weights_are_found_under_any_key_and_prefix(name, state, save, out):
    convert(save(LAYOUTS[name](state), name).parent, out, Recipe(verify=False))

    assert_holds(out, state)


def test_a_base_gives_config_and_tokenizer_but_not_the_head(state, base, save, out):
    source = save(lightning(under("module.model.", state)), described=False)
    with pytest.raises(SourceError, match=r"bare state dict.*--base"):
        inspect(source)

    manifest = convert(source, out, Recipe(base=str(base), labels=("a", "b", "c"), verify=False))

    assert_holds(out, state)
    assert manifest.model.config["id2label"].value == {"0": "a", "1": "b", "2": "c"}
    assert sum("--base" in doubt for doubt in manifest.model.unproved) == 2
    assert str(base) not in (out / "hubport.json").read_text() + (out / "README.md").read_text()


def test_a_base_on_the_hub_is_recorded_and_used_again(state, base, save, hub, out):
    hub.seed("acme/base", {path.name: path.read_bytes() for path in base.iterdir()})
    source = save(state, described=False)

    manifest = convert(source, out, Recipe(base="acme/base", verify=False))

    assert manifest.model.flags == {"base": "acme/base"}
    assert verify(out, source).report.first_failure is None


def test_added_tokens_need_their_own_tokenizer(base, save, out):
    grown = state_of(settings=config(vocab_size=len(WORDS) + 2, num_labels=1))
    source = save(grown, described=False)
    with pytest.raises(SourceError, match=r"training added tokens.*--tokenizer"):
        inspect(source, Recipe(base=str(base), task="text-classification"))
    (words := source.with_name("words")).write_text("\n".join([*WORDS, "x", "y"]))

    recipe = Recipe(base=str(base), tokenizer=(str(words),), task="text-classification")

    assert convert(source, out, recipe).verdict == "passed"
    assert transformers.AutoTokenizer.from_pretrained(out).get_vocab()["y"] == len(WORDS) + 1


def test_a_base_of_another_kind_is_refused_briefly(state, save, tmp_path):
    transformers.GPT2Config(n_layer=1).save_pretrained(tmp_path / "gpt2")

    with pytest.raises(SourceError, match="are not those of a gpt2 model"):
        inspect(save(state), Recipe(base=str(tmp_path / "gpt2")))


def test_a_base_that_would_do_nothing_is_refused(state, base, save):
    bundle = save({"init_kwargs": {}, "model_state_dict": state})

    assert inspect(bundle).origin == "PyTorch bundle"
    with pytest.raises(UsageError, match="--base does not apply"):
        inspect(bundle, Recipe(base=str(base)))


def test_a_copy_of_the_bases_config_does_not_lose_the_head(state, base, save):
    source = save(state, described=False)
    shutil.copy(base / "config.json", source.parent)

    model = inspect(source)

    assert (model.architecture, model.dropped) == ("BertForSequenceClassification", [])
    assert len(model.config["id2label"].value) == len(LABELS)


def test_the_modules_own_tensors_go_only_with_a_task(state, save):
    source = save(lightning(under("model.", state) | {"crf.transitions": torch.ones(3, 3)}))

    with pytest.raises(SourceError, match=r"its own: crf\.transitions \(--task text-class"):
        inspect(source)
    for task in ("text-classification", "feature-extraction"):
        model = inspect(source, Recipe(task=task))

        assert "crf.transitions" in str(model.dropped)
        assert "trained to work without crf" in " ".join(model.unproved)


def test_a_class_of_ones_own_that_a_task_replaces_is_unproved(state, tmp_path):
    describe(tmp_path, config(id2label=LABELS, architectures=["MeanPooledBert"]))
    save_file(state, tmp_path / "model.safetensors")

    (doubt,) = inspect(tmp_path, Recipe(task="text-classification")).unproved

    assert "MeanPooledBert, whose code did not run" in doubt


@pytest.mark.parametrize(
    ("stated", "is_kept"),
    [
        ({"id2label": LABELS, "architectures": ["BertForSequenceClassification"]}, True),
        ({"id2label": LABELS, "architectures": ["BertForMaskedLM"]}, False),
        ({}, False),
    ],
)
def test_a_repo_keeps_no_config_of_another_head(state, save, hub, stated, is_kept):
    folder = describe(save(state, "model.pt", described=False).parent, config(**stated))
    hub.seed("acme/tuned", {path.name: path.read_bytes() for path in folder.iterdir()})

    output = plan_in_place("acme/tuned", Recipe(verify=False), SILENT, replace_weights=False)

    assert ("config.json" in output.kept) == is_kept


def test_a_task_drops_nothing_within_the_model(state, save):
    adapter = {"model.bert.encoder.layer.0.adapter.weight": torch.ones(3, 3)}

    with pytest.raises(SourceError, match=r"no place for: .*adapter"):
        inspect(save(under("model.", state) | adapter), Recipe(task="text-classification"))


def test_two_models_in_a_file_are_parts(state, save, out):
    average = state_of(seed=1)
    source = save({"model": state, "model_ema": average})
    with pytest.raises(SourceError, match="--part: model, model_ema"):
        inspect(source, Recipe(task="text-classification"))

    assert convert(source, out, Recipe(part="model_ema")).verdict == "passed"
    assert_holds(out, average)


def test_renames_fill_only_what_the_original_lacks(state, save, tmp_path):
    apart = {k.replace("bert.", "net.").replace("classifier", "head"): state[k] for k in state}
    source, rename = save(lightning(apart)), {"head": "net.classifier"}
    assert convert(source, tmp_path / "right", Recipe(rename=rename)).verdict == "passed"

    query, key = (f"net.encoder.layer.0.attention.self.{each}" for each in ("query", "key"))
    with pytest.raises(ParityError):
        convert(source, tmp_path / "wrong", Recipe(rename=rename | {query: key, key: query}))


def test_a_class_whose_own_scope_is_called_model_generates(save, out):
    sizes = {"d_model": 16, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "vocab_size": 30}
    layers = {"encoder_layers": 1, "decoder_layers": 1, "max_position_embeddings": 48}
    settings = transformers.BartConfig(**sizes, **layers)
    bart = state_of(transformers.BartForConditionalGeneration, settings)
    source = save(lightning(under("model.", bart)), described=False)
    settings.save_pretrained(source.parent)

    manifest = convert(source, out)

    assert manifest.verdict == "passed"
    assert manifest.model.architecture == "BartForConditionalGeneration"


@pytest.mark.parametrize("name", ["colbert_linear.pt", "linear.bin"])
def test_a_projection_beside_an_encoder_is_named(name, save):
    folder = save({"weight": torch.ones(8, 16)}, name).parent
    save_file(state_of(transformers.BertModel), folder / "model.safetensors")

    with pytest.raises(SourceError, match=rf"^a projection.*second file, {name}.*--task"):
        inspect(folder)
    assert name in " ".join(inspect(folder, Recipe(task="feature-extraction")).notes)

    (folder / "artifact.metadata").write_text("{}")
    with pytest.raises(SourceError, match=rf"^this is a ColBERT whose .* second file, {name}"):
        inspect(folder)
