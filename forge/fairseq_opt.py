"""Tiny checkpoints in metaseq's layouts, a folder each: `python -m forge.fairseq_opt OUT`.

metaseq is on no package index. So fairseq saves the decoder, which is then stored as metaseq does.
"""

import sys
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer

from forge import fairseq_kit as kit
from forge.corpus import SENTENCES
from forge.fairseq_language_model import LANGUAGE_MODEL

OPT = (
    f"{LANGUAGE_MODEL} --decoder-learned-pos --no-scale-embedding "
    "--share-decoder-input-output-embed"
)


def trained(folder, flags):
    folder.mkdir(parents=True)
    tokenizer, special = ByteLevelBPETokenizer(), ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(SENTENCES, 395, special_tokens=special, show_progress=False)
    tokenizer.save_model(str(folder), "gpt2")
    kit.list_symbols(folder / "dict.txt", range(4, 400))
    trainer = kit.make_trainer(folder, flags)
    kit.randomise(trainer.model)
    weights = trainer.model.state_dict()
    del weights["decoder.output_projection.weight"]
    return trainer.cfg.model, weights


def fused(weights):
    """As the model-parallel attention has them: keys, values, queries."""
    for name in [name for name in weights if ".q_proj." in name]:
        parts = [weights.pop(name.replace("q_proj", f"{part}_proj")) for part in "kvq"]
        weights[name.replace("q_proj", "qkv_proj")] = torch.cat(parts)
    return weights


def main(out):
    from omegaconf import OmegaConf

    options, weights = trained(out / "megatron", f"{OPT} --decoder-normalize-before")
    model = OmegaConf.to_container(options, enum_to_str=True, resolve=True)
    config = {"model": model | {"_name": "transformer_lm_megatron"}}
    config["task"] = {"_name": "streaming_language_modeling"}
    torch.save({"cfg": config, "model": fused(weights)}, out / "megatron/restored.pt")
    # OPT-350M is post-norm, with narrower embeddings.
    _, weights = trained(out / "bare", f"{OPT} --decoder-input-dim=24 --decoder-output-dim=24")
    torch.save({name: each.half() for name, each in weights.items()}, out / "bare/restored.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
