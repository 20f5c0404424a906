"""Tiny WavLM checkpoints, a folder each: `python -m forge.fairseq_wavlm OUT`."""

import sys
from pathlib import Path

import torch

from forge import fairseq_kit as kit
from forge.fairseq_speech import BASE, LARGE, LETTERS, noise
from hubport.reference.runtimes import WAVLM

sys.path.insert(0, str(WAVLM.install()))

RELATIVE = {"relative_position_embedding": True, "gru_rel_pos": True, "num_buckets": 16}
RELATIVE |= {"max_distance": 120}


def pretrained(options):
    """As released: the config's attributes, and the weights."""
    from s3prl.upstream.wavlm.WavLM import WavLM, WavLMConfig

    model = WavLM(config := WavLMConfig(options))
    for name, parameter in model.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        parameter.data = noise(*parameter.shape, mean=float(is_gain))
    return {"cfg": vars(config), "model": model.state_dict()}


def fine_tuned(options):
    """As fairseq wraps any encoder for CTC."""
    inner, outputs = pretrained(options), len(LETTERS) + 4
    weights = {f"w2v_model.{name}": tensor for name, tensor in inner["model"].items()}
    weights |= {"proj.weight": noise(outputs, 32), "proj.bias": noise(outputs)}
    model = {"_name": "hubert_ctc", "w2v_args": {"model": {"_name": "wavlm", **inner["cfg"]}}}
    task = {"labels": ["ltr"], "normalize": True, "sample_rate": 16000}
    weights = {f"w2v_encoder.{name}": tensor for name, tensor in weights.items()}
    return {"cfg": {"model": model, "task": task}, "model": weights}


def main(out):
    torch.manual_seed(0)
    for name, state in {
        "base": pretrained(BASE | RELATIVE),
        "ungated": pretrained(BASE | RELATIVE | {"gru_rel_pos": False}),
        "ctc": fine_tuned(LARGE | RELATIVE),
    }.items():
        (out / name).mkdir(parents=True)
        torch.save(state, out / name / "WavLM.pt")
    kit.list_symbols(out / "ctc/dict.ltr.txt", LETTERS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
