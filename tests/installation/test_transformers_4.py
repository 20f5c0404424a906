"""A converted folder of each family gives the same ids and outputs in transformers 4.57 as in 5."""

import os
import subprocess
import sys

import pytest
import torch

from hubport import Recipe, convert, inspect
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.reference.runtimes import COLBERT
from tests.conftest import ROOT
from tests.families.keras.test_transformers import WORDS, with_pieces, with_tokenizer
from tests.installation.behaviour import observe

pytestmark = pytest.mark.xdist_group("transformers 4")

FORGED = {
    "fairseq_roberta": ("untied", "classifier", "pre-norm", "pre-norm-embedding-norm"),
    "fairseq_translation": (
        *("fsmt", "marian", "pre-norm", "pre-norm-learned", "pre-norm-apart", "embedding-norm"),
        *("mbart", "m2m100"),
    ),
    "fairseq_language_model": ("xglm", "opt-projected"),
    "fairseq_wav2vec2": ("large",),
    "fairseq_hubert": ("hubert-ctc",),
    **{f"tf1_{name}": (name,) for name in ("bert", "albert", "electra", "convbert", "gpt2")},
    "tf1_t5": ("t5", "t5-mt5", "t5-byt5"),
    "keras_dozen": ("albert", "bert", "mt5", "resnet", "vit", "whisper"),
    "tensorflow_objects": ("garden-classifier",),
    "colbert_models": ("bert", "xlm-roberta", "deberta-v2"),
}
CASES = {f"{module}.{name}": (module, name) for module, names in FORGED.items() for name in names}
SET = {"fairseq_translation.marian": {"pad_target_vocabulary": True}}
ADD_TOKENIZER = {
    "keras_dozen.bert": with_tokenizer,
    "keras_dozen.albert": lambda *folders: with_pieces(
        *folders, pad_id=0, unk_id=1, bos_id=-1, eos_id=-1, control_symbols=WORDS[2:5]
    ),
    "keras_dozen.mt5": lambda *folders: with_pieces(
        *folders, pad_id=0, eos_id=1, unk_id=2, bos_id=-1
    ),
}


@pytest.fixture(scope="module")
def converted(forged, tmp_path_factory):
    sources, converted = (tmp_path_factory.mktemp(name) for name in ("sources", "converted"))
    for case, (module, name) in CASES.items():
        source = forged(module) / name
        if case in ADD_TOKENIZER:
            source = ADD_TOKENIZER[case](source, sources / case)
        is_bare = module == "keras_dozen" and case not in ADD_TOKENIZER
        recipe = Recipe(verify=False, tokenizer=["none"] * is_bare, set=SET.get(case, {}))
        convert(source, converted / case, recipe)
    return converted


@pytest.fixture(scope="module")
def in_version_4(converted, tmp_path_factory):
    results = tmp_path_factory.mktemp("observed") / "results.pt"
    run = subprocess.run(
        [sys.executable, "-m", "tests.installation.behaviour", results, *converted.glob("*.*/")],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(COLBERT.install()), "TRANSFORMERS_VERBOSITY": "error"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr[-4000:]
    version, observed = torch.load(results)
    assert version.startswith("4.57.")
    return observed


def is_same(old, new):
    if not torch.is_tensor(new):
        return old == new
    # Aliases have logits of -10,000, which are no measure of the others.
    scale = max(1.0, new[new > -1e3].abs().max().item())
    limit = RELATIVE_TOLERANCE * new.abs().clamp(min=scale)
    return (old.shape, old.dtype) == (new.shape, new.dtype) and ((old - new).abs() <= limit).all()


@pytest.mark.parametrize("case", CASES)
def test_ids_and_outputs_are_the_same(converted, in_version_4, case):
    old, new = in_version_4[case], observe(converted / case)

    assert any(name.startswith("output") for name in new)
    assert sorted(old) == sorted(new)
    assert [name for name in new if not is_same(old[name], new[name])] == []


def test_fsmt_warns_that_version_4_generates_wrongly(converted):
    warnings = inspect(converted / "fairseq_translation.fsmt").warnings

    assert "FSMT in transformers 4.57" in " ".join(warnings)
