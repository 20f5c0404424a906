"""Tiny RoBERTa checkpoints of every kind, a folder each: `python -m forge.fairseq_roberta OUT`."""

import sys
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from forge import fairseq_kit as kit
from forge.corpus import SENTENCES

SHAPE = (
    "--encoder-layers=2 --encoder-embed-dim=32 --encoder-ffn-embed-dim=48 "
    "--encoder-attention-heads=4 --save-dir=/home/someone/secret-project"
)
MASKED_LM = f"--task=masked_lm --criterion=masked_lm --arch=roberta --tokens-per-sample=64 {SHAPE}"
CLASSIFIER = (
    "--task=sentence_prediction --criterion=sentence_prediction --arch=roberta --max-positions=64 "
    f"--init-token=0 --separator-token=2 {SHAPE}"
)
ENCODER = "encoder.sentence_encoder"


def unigram(folder, dictionary):
    """The dictionary is counted on part of the text, so it lacks some pieces."""
    subwords = kit.train_sentencepiece(folder, SENTENCES, 200)
    kit.write_dictionary(dictionary, map(subwords.encode, SENTENCES[:-2]))


def sentencepiece_bpe(folder, dictionary):
    subwords = kit.train_sentencepiece(folder, SENTENCES, 250, "bpe")
    kit.write_dictionary(dictionary, map(subwords.encode, SENTENCES))


def aligned(folder, dictionary):
    pieces = kit.train_sentencepiece(folder, SENTENCES, 200).sp
    kit.list_symbols(dictionary, map(pieces.id_to_piece, range(3, len(pieces))))


def overwritten(folder, dictionary):
    """As in CamemBERT, the file lists the special symbols again, and so moves them."""
    aligned(folder, dictionary)
    again = "".join(f"{symbol} 1 #fairseq:overwrite\n" for symbol in ("<unk>", "<s>", "</s>"))
    dictionary.write_text(again + dictionary.read_text(encoding="utf-8"), encoding="utf-8")


def byte_bpe(folder, dictionary):
    subwords = kit.train_byte_bpe(folder, SENTENCES, 400)
    kit.write_dictionary(dictionary, map(subwords.encode, SENTENCES))


def published_gpt2(_, dictionary):
    files = [
        hf_hub_download("openai-community/gpt2", name) for name in ("vocab.json", "merges.txt")
    ]
    flags = {"bpe": "gpt2", "gpt2_encoder_json": files[0], "gpt2_vocab_bpe": files[1]}
    kit.write_dictionary(dictionary, map(kit.build_subwords(flags).encode, SENTENCES))


def words(_, dictionary):
    kit.write_dictionary(dictionary, SENTENCES)


def as_version_0_9(state):
    """One Namespace, the `decoder` prefix, `emb_layer_norm` and fused attention."""
    state["args"] = state.pop("cfg")["model"]
    for later in ("_name", "layernorm_embedding", "encoder_normalize_before", "no_scale_embedding"):
        delattr(state["args"], later)
    modern, state["model"] = state["model"], {}
    for name, tensor in modern.items():
        if name.endswith(("_weight", "_bias", ".version")) or "k_proj" in name or "v_proj" in name:
            continue
        if "q_proj" in name:
            tensor = torch.cat([modern[name.replace("q_proj", f"{p}_proj")] for p in "qkv"])
        name = name.replace("q_proj.", "in_proj_").replace("layernorm_embedding", "emb_layer_norm")
        state["model"]["decoder" + name.removeprefix("encoder")] = tensor


def as_hydra(state):
    options = vars(state["cfg"]["model"])
    kept = [key for key in options if key.startswith("encoder_") or "activation_fn" in key]
    state["cfg"]["model"] = {key: options[key] for key in ["_name", *kept]}
    state["cfg"]["model"]["max_positions"] = "${task.tokens_per_sample}"


def as_omegaconf(state):
    from omegaconf import OmegaConf

    as_hydra(state)
    state["cfg"] = OmegaConf.create({key: state["cfg"][key] for key in ("common", "model", "task")})


def without_lm_head(state):
    state["model"] = {name: t for name, t in state["model"].items() if "lm_head" not in name}


def in_half_precision(state):
    state["model"] = {name: tensor.half() for name, tensor in state["model"].items()}


def make(folder, flags=MASKED_LM, vocabulary=unigram, *, heads=(), rewrite=None, **unflagged):
    is_classifier = "sentence_prediction" in flags
    dictionary = folder / ("input0/dict.txt" if is_classifier else "dict.txt")
    dictionary.parent.mkdir(parents=True)
    vocabulary(folder, dictionary)
    if is_classifier and "--regression-target" not in flags:
        kit.write_dictionary(folder / "label/dict.txt", ["sport sport sport art art news"])
    trainer = kit.make_trainer(folder, flags, **unflagged)
    for name, count, inner in heads:
        trainer.model.register_classification_head(name, count, inner)
    kit.randomise(trainer.model)
    kit.save(trainer, path := folder / "model.pt")
    if rewrite:
        rewrite(state := torch.load(path, weights_only=False))
        torch.save(state, path, _use_new_zipfile_serialization=rewrite is not as_version_0_9)


def main(out):
    topics = f"{CLASSIFIER} --num-classes=3 --classification-head-name=topics"
    make(out / "xlmr")
    make(out / "aligned", vocabulary=aligned)
    make(out / "overwritten", vocabulary=overwritten)
    make(out / "sentencepiece-bpe", vocabulary=sentencepiece_bpe)
    make(out / "published-gpt2", vocabulary=published_gpt2)
    make(out / "words", vocabulary=words)
    make(out / "version-0.9", rewrite=as_version_0_9)
    make(out / "hydra", rewrite=as_hydra)
    make(out / "omegaconf", rewrite=as_omegaconf)
    make(out / "half", rewrite=in_half_precision)
    make(out / "headless", rewrite=without_lm_head)
    make(out / "untied", f"{MASKED_LM} --untie-weights-roberta")
    make(out / "pre-norm", f"{MASKED_LM} --arch=roberta_prenorm")
    make(out / "pre-norm-embedding-norm", f"{MASKED_LM} --encoder-normalize-before")
    make(out / "sinusoids", encoder_learned_pos=False)
    make(out / "no-positions", no_token_positional_embeddings=True)
    make(out / "relu", f"{MASKED_LM} --activation-fn=relu")
    make(out / "classifier", f"{topics} --activation-fn=gelu_accurate", byte_bpe)
    make(out / "spectral", f"{topics} --spectral-norm-classification-head")
    make(out / "regression", f"{CLASSIFIER} --num-classes=2 --regression-target")
    make(out / "two-heads", topics, heads=[("polarity", 2, None)])
    make(
        out / "inexpressible",
        f"{MASKED_LM} --pooler-activation-fn=relu --quant-noise-pq=0.1",
        heads=[("wide", 2, 40)],
        no_scale_embedding=False,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
