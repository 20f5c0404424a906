"""A tiny data2vec text checkpoint: `python -m forge.fairseq_data2vec_text OUT`."""

import sys
from pathlib import Path

from forge import fairseq_kit as kit
from forge.fairseq_roberta import byte_bpe
from hubport.reference.workers.fairseq.setup import import_example


def make_trainer(data, *, length, **encoder):
    """With the options of fairseq's own recipe, but for the `encoder`'s sizes."""
    import_example("data2vec", "data2vec_text")
    transformer = {"activation_fn": "gelu", "layernorm_embedding": True, "no_scale_embedding": True}
    transformer |= {"max_source_positions": length, "encoder": {"learned_pos": True, **encoder}}
    return kit.make_hydra_trainer(
        {"_name": "masked_lm", "data": str(data.absolute()), "tokens_per_sample": length},
        {"_name": "data2vec_text", "head_layers": 2, "transformer": transformer},
        {"_name": "model"},
    )


def main(folder):
    folder.mkdir(parents=True)
    byte_bpe(folder, folder / "dict.txt")
    sizes = {"layers": 2, "embed_dim": 32, "ffn_embed_dim": 48, "attention_heads": 4}
    trainer = make_trainer(folder, length=64, **sizes)
    trainer.model.set_num_updates(1)  # which makes the teacher
    kit.randomise(trainer.model)
    kit.save(trainer, folder / "model.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1], "pretrained"))
