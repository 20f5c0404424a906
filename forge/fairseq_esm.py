"""Tiny ESM checkpoints, a folder each: `python -m forge.fairseq_esm OUT`.

fair-esm has no code for saving, so its models' weights are laid out as its loader reads them.
"""

import sys
from argparse import Namespace
from pathlib import Path

import torch

from hubport.reference.runtimes import ESM

sys.path.insert(0, str(ESM.install()))


def save(model, path, *, contacts=True, **config):
    """`config` is `args` for ESM-1b and ESM-1v, and `cfg` for ESM-2."""
    weights = model.state_dict()
    head = {name: weights.pop(name) for name in list(weights) if name.startswith("contact_head.")}
    scopes = {name: "" if name.startswith("lm_head.") else "sentence_encoder." for name in weights}
    named = {f"encoder.{scopes[name]}{name}": tensor for name, tensor in weights.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({**config, "model": named}, path)
    if contacts:
        torch.save({"model": head}, path.with_name(f"{path.stem}-contact-regression.pt"))


def save_esm2(model, path):
    sizes = {"layers": model.num_layers, "embed_dim": model.embed_dim}
    sizes["attention_heads"] = model.attention_heads
    options = {f"encoder_{name}": size for name, size in sizes.items()}
    save(model, path, cfg={"model": Namespace(**options, token_dropout=model.token_dropout)})


def randomised(model):
    for name, parameter in model.named_parameters():
        parameter.data.normal_(mean=float("norm" in name and name.endswith("weight")), std=0.2)
    return model


def main(out):
    import esm

    torch.manual_seed(0)
    save_esm2(randomised(esm.ESM2(2, 32, 4)).half(), out / "esm2/renamed.pt")
    sizes = {"layers": 2, "embed_dim": 32, "ffn_embed_dim": 56, "attention_heads": 4}
    common = {"arch": "roberta_large", "max_positions": 64, "token_dropout": True}
    args = Namespace(**common, **{f"encoder_{name}": size for name, size in sizes.items()})
    for name, is_1b in (("esm1b", True), ("esm1v", False)):
        options = Namespace(**common, **sizes, emb_layer_norm_before=is_1b)
        model = esm.ProteinBertModel(options, esm.Alphabet.from_architecture("ESM-1b"))
        save(randomised(model), out / name / f"{name}.pt", contacts=is_1b, args=args)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
