"""What converted folders do for a user, under whichever transformers is first on the path.

python -m tests.installation.behaviour OUT.pt FOLDER...
"""

import json
import sys
from functools import wraps
from pathlib import Path

import numpy as np
import torch

from hubport.parity.probes import PAIRS, TEXTS

LENGTH = 12


def observe(folder):
    """Token ids, outputs and generated ids by name, and the tensors that did not load."""
    import transformers

    summary = json.loads((folder / "hubport.json").read_text())["model"]
    auto_class = summary["auto_class"] if summary["library"] == "transformers" else "AutoModel"
    model, loading = getattr(transformers, auto_class).from_pretrained(
        folder, output_loading_info=True
    )
    seen = {"class": type(model).__name__, "missing": sorted(loading["missing_keys"])}
    tokenizers = {
        path.parent.relative_to(folder): transformers.AutoTokenizer.from_pretrained(path.parent)
        for path in folder.rglob("tokenizer_config.json")
    }
    for place, tokenizer in tokenizers.items():
        seen[f"tokenizer in {place}"] = _tokenized(tokenizer, decodes=model.can_generate())
    inputs = _inputs(folder, model, tokenizers.get(Path()))
    seen |= {f"input {name}": tensor for name, tensor in inputs.items()}
    with torch.no_grad():
        outputs = model(**inputs, **_decoder_inputs(model))
        seen |= {f"output {name}": t for name, t in outputs.items() if torch.is_tensor(t)}
        if (folder / "generation_config.json").exists() and tokenizers:
            first = {name: inputs[name][:1] for name in ("input_ids", "attention_mask")}
            if transformers.__version__.startswith("4.") and model.config.model_type == "fsmt":
                _show_the_decoder_its_whole_input(model)
            seen["generated"] = model.generate(**first, max_new_tokens=6).tolist()
    return seen


def _show_the_decoder_its_whole_input(model):
    """FSMT counts positions in it, and 4.57 passes only the last token. The card warns of that."""
    prepare = model.prepare_inputs_for_generation
    model.prepare_inputs_for_generation = wraps(prepare)(
        lambda ids, **options: {**prepare(ids, **options), "decoder_input_ids": ids}
    )


def _tokenized(tokenizer, *, decodes):
    encoded = dict(tokenizer(list(TEXTS[::3])))
    pairs = dict(tokenizer(*map(list, zip(*PAIRS, strict=True))))
    decoded = decodes and tokenizer.batch_decode(encoded["input_ids"], skip_special_tokens=True)
    return encoded, pairs, decoded


def _inputs(folder, model, tokenizer):
    from transformers import AutoFeatureExtractor

    random, config = np.random.default_rng(0), model.config
    if model.main_input_name == "input_ids" and tokenizer:
        return dict(tokenizer(TEXTS[:2], max_length=LENGTH, truncation=True, return_tensors="pt"))
    if model.main_input_name == "input_ids":
        ids = torch.tensor(random.integers(4, 20, (2, LENGTH)))
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if model.main_input_name == "input_values" and (folder / "preprocessor_config.json").exists():
        extractor = AutoFeatureExtractor.from_pretrained(folder)
        return dict(extractor(random.normal(size=4000), sampling_rate=16000, return_tensors="pt"))
    if model.main_input_name == "input_features":
        shape = (config.num_mel_bins, 2 * config.max_source_positions)
    else:
        shape = {"pixel_values": (3, 16, 16), "input_values": (400,)}[model.main_input_name]
    return {model.main_input_name: torch.tensor(random.normal(size=(1, *shape))).float()}


def _decoder_inputs(model):
    if not (model.config.is_encoder_decoder and model.can_generate()):
        return {}
    rows = 2 if model.main_input_name == "input_ids" else 1
    return {"decoder_input_ids": torch.arange(4, 4 + LENGTH).repeat(rows, 1)}


if __name__ == "__main__":
    # transformers would import these of the host's: one is slow, one needs a newer Hub client.
    sys.modules.update(sklearn=None, kernels=None)
    from transformers import __version__

    out, *folders = map(Path, sys.argv[1:])
    torch.save((__version__, {folder.name: observe(folder) for folder in folders}), out)
