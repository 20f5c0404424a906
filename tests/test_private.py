"""Each private name still does what hubport needs, and no other module uses one."""

import ast
import io
import pickle
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import torch
import transformers
from huggingface_hub import CommitOperationAdd, HfApi, set_client_factory
from safetensors.numpy import load_file

import hubport
from hubport import private
from hubport.reference.workers import private as workers_private
from hubport.reference.workers import spill, torch_loading

PACKAGE = Path(hubport.__file__).parent
EXEMPT = [
    "hubport/private.py",
    "workers/private.py",
    "workers/fairseq/*.py",
    "fairseq/*/reference.py",
    "fairseq/*/reference/*.py",
    "tf1/roformer/reference.py",  # of Google's tokenizer, which its runtime pins too
]
# The underscore of these only avoids a clash: `os._exit`, and the methods of a named tuple.
DOCUMENTED = {"_exit", "_asdict", "_fields", "_make", "_replace"}
BY_NAME = {"getattr", "hasattr", "setattr", "delattr", "patch", "object", "import_module"}


def names_used(node):
    match node:
        case ast.Attribute(value=ast.Name(id="self" | "cls")):
            return []
        case ast.Attribute(attr=name):
            return [name]
        case ast.Import(names=names):
            return [each.name for each in names]
        case ast.ImportFrom(module=module, names=names, level=0) if "hubport" not in module:
            return [module, *(each.name for each in names)]
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)) if called in BY_NAME:
            return [str(each.value) for each in node.args[:2] if isinstance(each, ast.Constant)]
    return []


def name_defined(node):
    match node:
        case ast.FunctionDef(name=name):
            return name
        case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
            return name
    return None


def foreign_private_names(source):
    nodes = list(ast.walk(ast.parse(source)))
    used = {part for node in nodes for name in names_used(node) for part in name.split(".")}
    underscored = {name for name in used if name.startswith("_") and not name.endswith("__")}
    return underscored - DOCUMENTED - set(map(name_defined, nodes))


def test_no_other_module_uses_a_private_name():
    found = {
        str(path.relative_to(PACKAGE)): names
        for path in PACKAGE.rglob("*.py")
        if not any(map(path.match, EXEMPT)) and (names := foreign_private_names(path.read_text()))
    }

    assert found == {}


@pytest.mark.parametrize(
    "source",
    [
        "self.model._x",
        "import library._x",
        "from library._x import y",
        "from library import _x",
        "getattr(model, '_x', None)",
        "mock.patch('library._x.y')",
        "mock.patch.object(model, '_x', 1)",
    ],
)
def test_every_way_to_a_private_name_is_seen(source):
    assert foreign_private_names(source) == {"_x"}


@pytest.mark.parametrize(("options", "expected"), [([], "False"), (["-X", "utf8=0"], "True")])
def test_interpreter_options_are_known_and_no_library_is_imported(options, expected):
    # Without `site`, nothing but the standard library can be imported.
    script = f"import runpy; print(runpy.run_path({private.__file__!r})['has_interpreter_option']"
    command = [sys.executable, "-S", *options, "-c", f"{script}('utf8'))"]

    assert subprocess.check_output(command, text=True).strip() == expected


def test_the_client_factory_is_the_one_last_set():
    before = private.hub_client_factory()
    try:
        set_client_factory(httpx2.Client)
        assert private.hub_client_factory() is httpx2.Client
    finally:
        set_client_factory(before)


def test_a_gitignored_file_is_known_after_the_preupload(hub):
    hub.seed("acme/model", {".gitignore": "*.txt\n"})
    additions = [CommitOperationAdd(name, b"{}") for name in ("vocab.txt", "config.json")]

    HfApi().preupload_lfs_files("acme/model", additions)

    assert list(map(private.is_gitignored, additions)) == [True, False]


@pytest.mark.parametrize(
    ("model_type", "names"),
    [("bert", ("BertModel",)), ("funnel", ("FunnelModel", "FunnelBaseModel")), ("unknown", ())],
)
def test_an_auto_class_names_its_classes(model_type, names):
    assert private.class_names(transformers.AutoModel, model_type) == names


@pytest.mark.parametrize("module", [private, workers_private])
def test_generation_has_defaults(module):
    defaults = module.generation_defaults(transformers.GenerationConfig)

    assert (defaults["num_beams"], defaults["top_k"]) == (1, 50)


@pytest.fixture
def marian():
    sizes = {"vocab_size": 8, "decoder_vocab_size": 8, "d_model": 16, "max_position_embeddings": 4}
    layers = {"encoder_layers": 0, "decoder_layers": 0}
    ids = {"pad_token_id": 1, "decoder_start_token_id": 1}
    config = transformers.MarianConfig(**sizes, **layers, **ids, tie_word_embeddings=False)
    return transformers.MarianMTModel(config)


def test_weights_are_tieable_where_the_config_unties_them(marian):
    assert "lm_head.weight" in private.tieable_weights(marian)
    assert "lm_head.weight" not in marian.all_tied_weights_keys


def test_a_class_allows_unexpected_tensors():
    config = transformers.GPT2Config(vocab_size=8, n_embd=12, n_layer=0, n_positions=4)

    allowed = private.allowed_unexpected(transformers.GPT2Model(config))

    assert [pattern for pattern in allowed if "bias" in pattern]


def test_a_class_allows_missing_tensors(marian):
    assert "final_logits_bias" in private.allowed_missing(marian)


@pytest.mark.parametrize("module", [private, workers_private])
def test_unsaved_tensors_are_saved_only_on_demand(marian, tmp_path, module):
    def saved():
        marian.save_pretrained(tmp_path)
        return load_file(tmp_path / "model.safetensors").keys()

    with private.saving_every_tensor(marian):
        everything = saved()

    assert everything - saved() == module.unsaved_tensors(marian) != set()


def test_an_instruction_of_the_unpickler_can_be_replaced():
    class Replacing(workers_private.PythonUnpickler):
        dispatch = workers_private.PythonUnpickler.dispatch | {
            pickle.NONE[0]: lambda self: self.stack.append("replaced")
        }

    assert Replacing(io.BytesIO(pickle.dumps([None]))).load() == ["replaced"]


@pytest.mark.parametrize("asked", ["eager", "sdpa"])
def test_a_loaded_model_tells_its_attention(asked):
    config = transformers.BertConfig(hidden_size=8, num_attention_heads=2, num_hidden_layers=1)
    model = transformers.AutoModel.from_config(config, attn_implementation=asked)

    assert private.attention_implementation(model.config) == asked


def test_matrices_can_be_loaded_as_they_are_stored(marian, tmp_path):
    transformers.MarianMTModel(marian.config).half().save_pretrained(tmp_path)

    with workers_private.keeping_stored_dtypes():
        model = transformers.MarianMTModel.from_pretrained(tmp_path, dtype=torch.float32)

    assert (model.lm_head.weight.dtype, model.config.dtype) == (torch.float16, torch.float32)


def test_a_legacy_file_can_be_read_into_another_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "current", spill.Spill(str(tmp_path)))
    values = torch.arange(6.0)
    torch.save(
        [values, values[2:]], path := tmp_path / "old.pt", _use_new_zipfile_serialization=False
    )
    start = spill.current.empty([1], "u1").ctypes.data

    whole, part = torch_loading.load_restricted(str(path))

    assert (whole.tolist(), part.tolist()) == (values.tolist(), values[2:].tolist())
    assert 0 < whole.data_ptr() - start < spill.FILE_BYTES
