"""Tiny translation models and BARTs: `python -m forge.fairseq_translation OUT`."""

import shutil
import sys
from pathlib import Path

from forge import fairseq_kit as kit
from forge.corpus import FACTS, SENTENCES
from forge.fairseq_decoders import DECODER, TIED, byte_bpe, forge, in_half_precision, joint

BOTH = (
    "--encoder-layers=3 --encoder-embed-dim=32 --encoder-ffn-embed-dim=48 "
    f"--encoder-attention-heads=4 {DECODER}"
)
LENGTHS = "--max-source-positions=96 --max-target-positions=64"
TRANSLATION = f"--task=translation -s en -t de {BOTH} {LENGTHS}"
TRANSFORMER = f"{TRANSLATION} --arch=transformer"
PRE_NORM = "--encoder-normalize-before --decoder-normalize-before"
LEARNED = "--encoder-learned-pos --decoder-learned-pos"
MULTILINGUAL = (
    f"--task=translation_multi_simple_epoch --lang-pairs=en-de,de-en,en-fr {BOTH} {LENGTHS} "
    f"--arch=transformer --share-all-embeddings {PRE_NORM}"
)
MBART = f"--arch=mbart_base --langs=de,en,fr {BOTH} {LENGTHS} {PRE_NORM}"
CLASSIFIER = (
    "--task=sentence_prediction --criterion=sentence_prediction --arch=bart_base --num-classes=3 "
    f"--max-positions=64 --init-token=0 --add-prev-output-tokens {BOTH}"
)


def two_dictionaries(folder):
    """One SentencePiece model; each dictionary lacks some of its pieces."""
    subwords = kit.train_sentencepiece(folder, SENTENCES, 200)
    kit.write_dictionary(folder / "dict.en.txt", map(subwords.encode, SENTENCES[:-2]))
    kit.write_dictionary(folder / "dict.de.txt", map(subwords.encode, FACTS))


def more_target_words(folder):
    kit.write_dictionary(folder / "dict.en.txt", FACTS)
    kit.write_dictionary(folder / "dict.de.txt", SENTENCES)


def labelled(folder):
    byte_bpe(folder)
    for name in ("input0", "label"):
        (folder / name).mkdir()
    shutil.copy(folder / "dict.txt", folder / "input0")
    kit.write_dictionary(folder / "label/dict.txt", ["neutral neutral neutral yes yes no"])


def listed_languages(folder):
    joint(folder)
    (folder / "order.txt").write_text("fr\nen\nde\n")


def as_version_0_6(state):
    """One Namespace, numbered layer norms, `embed_out` and no record of the languages."""
    state["args"] = state.pop("cfg")["model"]
    del state["args"]._name
    state["args"].source_lang = state["args"].target_lang = None
    norms = {"encoder": ("self_attn", "final"), "decoder": ("self_attn", "encoder_attn", "final")}
    modern, state["model"] = state["model"], {}
    for name, tensor in modern.items():
        for number, norm in enumerate(norms[name.partition(".")[0]]):
            name = name.replace(f"{norm}_layer_norm", f"layer_norms.{number}")
        if not name.endswith(("_weight", "_bias")):
            state["model"][name.replace("output_projection.weight", "embed_out")] = tensor


CHECKPOINTS = {
    "fsmt": (two_dictionaries, f"{TRANSFORMER} {TIED}"),
    "fsmt-joint": (joint, f"{TRANSFORMER} --share-all-embeddings"),
    "marian": (two_dictionaries, TRANSFORMER),
    "marian-old": (more_target_words, TRANSFORMER, as_version_0_6),
    "marian-joint": (joint, f"{TRANSFORMER} --encoder-learned-pos --share-all-embeddings"),
    "pre-norm": (two_dictionaries, f"{TRANSFORMER} {PRE_NORM} --activation-fn=gelu_accurate"),
    "pre-norm-learned": (joint, f"{TRANSFORMER} {PRE_NORM} {LEARNED} --share-all-embeddings"),
    "pre-norm-apart": (two_dictionaries, f"{TRANSFORMER} {PRE_NORM} {LEARNED} {TIED}"),
    "embedding-norm": (two_dictionaries, f"{TRANSFORMER} --layernorm-embedding"),
    "bart": (byte_bpe, f"{TRANSLATION} --arch=bart_base", in_half_precision),
    "bart-denoising": (byte_bpe, f"--task=denoising --arch=bart_base {BOTH} {LENGTHS}"),
    "bart-classifier": (labelled, CLASSIFIER),
    "mbart": (joint, f"--task=translation_from_pretrained_bart -s de -t fr {MBART}"),
    "mbart-pretrained": (joint, f"--task=multilingual_denoising --add-lang-token {MBART}"),
    "m2m100": (joint, f"{MULTILINGUAL} --encoder-langtok=src --decoder-langtok"),
    "tags-for-eos": (
        listed_languages,
        f"{MULTILINGUAL} --encoder-langtok=tgt --decoder-langtok --lang-tok-style=mbart "
        "--lang-tok-replacing-bos-eos --lang-dict={folder}/order.txt",
    ),
    "lstm": (joint, "--task=translation -s en -t de --arch=lstm_wiseman_iwslt_de_en"),
    "convolutional": (joint, "--task=translation -s en -t de --arch=fconv_iwslt_de_en"),
}


if __name__ == "__main__":
    for name, arguments in CHECKPOINTS.items():
        forge(Path(sys.argv[1], name), *arguments)
