"""What the tests of wav2vec 2.0 and HuBERT share."""

import json
import os
import re
import subprocess
import sys

from hubport.manifest import EVIDENCE_NAME
from hubport.reference.runtimes import COLBERT
from tests.families.fairseq.support import (
    assert_keeps_the_save_dir_back,
)
from tests.tampering import editing_weights

EXTRACTOR = "preprocessor_config.json"
IN_TRANSFORMERS_4 = """
import sys, numpy, torch, transformers
from hubport.parity.evidence import Evidence
from pathlib import Path

assert transformers.__version__.startswith("4.")
for folder in map(Path, sys.argv[1:]):
    evidence = Evidence.read(folder / "hubport-evidence.npz")
    speech, batch = evidence.recording.speech, evidence.recording.batches[0]
    model = getattr(transformers, evidence.target.auto_class).from_pretrained(folder)
    loader = transformers.AutoProcessor if speech.spellings else transformers.AutoFeatureExtractor
    processor = loader.from_pretrained(folder)
    sounds = [speech.waveforms[n] / 32768 for n in batch.probes]
    inputs = processor(sounds, sampling_rate=16000, padding=True, return_tensors="pt")
    assert numpy.allclose(inputs.input_values, batch.inputs["input_values"], rtol=1e-2, atol=1e-6)
    name, recorded = list(batch.outputs.items())[-1]
    inputs["input_values"] = torch.tensor(batch.inputs["input_values"])
    ours = recorded.cut(model(**inputs)[name].detach().flatten(0, 1).numpy()[recorded.rows])
    assert abs(ours - recorded.values).max() <= 1e-5 * abs(recorded.values).max()
    for spelling in speech.spellings:
        assert processor.decode(spelling.path).split() == spelling.text.split()
"""


def assert_is_as_expected(checked, architecture, normalises, masks, printed):
    extractor = json.loads((checked.folder / EXTRACTOR).read_bytes())
    assert checked.manifest.model.architecture == architecture
    assert (extractor["do_normalize"], extractor["return_attention_mask"]) == (normalises, masks)
    assert re.search(printed, checked.printed)
    assert ("epsilon" in (checked.folder / "README.md").read_text()) == normalises
    assert (checked.folder / EVIDENCE_NAME).stat().st_size <= 2_000_000
    assert_keeps_the_save_dir_back(checked.folder)


def assert_same_in_transformers_4(folders):
    run = subprocess.run(
        [sys.executable, "-c", IN_TRANSFORMERS_4, *folders],
        env=os.environ | {"PYTHONPATH": str(COLBERT.install())},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr[-2000:]


def nudging(suffix):
    def spoil(folder):
        with editing_weights(folder) as tensors:
            [name] = (name for name in tensors if name.endswith(suffix))
            tensors[name][..., -1] += 0.01

    return spoil
