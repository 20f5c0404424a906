"""Saves a RoBERTa, XLM-R or BART from the Hub as the checkpoint that fairseq would have written.

python -m benchmarks.save_as_fairseq FacebookAI/xlm-roberta-base OUT
"""

import json
import shutil
import sys
from pathlib import Path

import sentencepiece
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from forge import fairseq_kit as kit

NAMES = {
    "roberta.embeddings.word_embeddings": "sentence_encoder.embed_tokens",
    "roberta.embeddings.position_embeddings": "sentence_encoder.embed_positions",
    "roberta.embeddings.LayerNorm": "sentence_encoder.layernorm_embedding",
    "roberta.encoder.layer": "sentence_encoder.layers",
    "attention.self.query": "self_attn.q_proj",
    "attention.self.key": "self_attn.k_proj",
    "attention.self.value": "self_attn.v_proj",
    "attention.output.dense": "self_attn.out_proj",
    "attention.output.LayerNorm": "self_attn_layer_norm",
    "intermediate.dense": "fc1",
    "output.dense": "fc2",
    "output.LayerNorm": "final_layer_norm",
}


def write_xlmr_vocabulary(repo, out):
    model = shutil.copy(
        hf_hub_download(repo, "sentencepiece.bpe.model"), out / "sentencepiece.bpe.model"
    )
    pieces = sentencepiece.SentencePieceProcessor(str(model))
    kit.list_symbols(out / "dict.txt", map(pieces.id_to_piece, range(3, len(pieces))))


def write_roberta_vocabulary(repo, out):
    """Only dict.txt, whose symbols are GPT-2's ids: fairseq downloads the BPE itself."""
    own, gpt2 = (
        json.loads(Path(hf_hub_download(each, "vocab.json")).read_bytes())
        for each in (repo, "openai-community/gpt2")
    )
    tokens = [token for token in sorted(own, key=own.get)[4:] if token != "<mask>"]
    kit.list_symbols(out / "dict.txt", (gpt2.get(token, token) for token in tokens))


def fairseq_weights(repo):
    weights = load_file(hf_hub_download(repo, "model.safetensors"))
    # fairseq has no token types, and the only one is added at every position anyway.
    token_type = weights.pop("roberta.embeddings.token_type_embeddings.weight")
    weights["roberta.embeddings.position_embeddings.weight"] += token_type
    weights["lm_head.weight"] = weights["roberta.embeddings.word_embeddings.weight"]
    renamed = {}
    for name, tensor in weights.items():
        for theirs, ours in NAMES.items():
            name = name.replace(theirs, ours)
        if "pooler" not in name and "position_ids" not in name:
            renamed[f"encoder.{name}"] = tensor
    return renamed


def save_bart(repo, out):
    """As `bart.large.cnn` was released: trained by the translation task, and so without a mask."""
    write_roberta_vocabulary(repo, out)
    shutil.copy((out / "dict.txt").rename(out / "dict.source.txt"), out / "dict.target.txt")
    flags = "--task=translation -s source -t target --arch=bart_large"
    trainer = kit.make_trainer(out, flags, no_save_optimizer_state=True)
    weights = load_file(hf_hub_download(repo, "model.safetensors"))
    weights = {name.removeprefix("model."): tensor for name, tensor in weights.items()}
    shared = weights.get("shared.weight", weights.get("decoder.embed_tokens.weight"))
    for name, tensor in trainer.model.state_dict().items():
        if "embed_tokens" in name or "output_projection" in name:
            tensor.copy_(shared)
        elif not name.endswith(("version", "_weight", "_bias")):
            tensor.copy_(weights[name])
    kit.save(trainer, out / "model.pt")


def main(repo, out):
    if "wav2vec2" in repo:
        from benchmarks import speech_round_trip

        speech_round_trip.save_as_fairseq(repo, out)
        return
    out.mkdir(parents=True)
    if "bart" in repo:
        save_bart(repo, out)
        return
    (write_xlmr_vocabulary if "xlm" in repo else write_roberta_vocabulary)(repo, out)
    flags = "--task=masked_lm --criterion=masked_lm --arch=roberta_base --tokens-per-sample=512"
    trainer = kit.make_trainer(out, flags, no_save_optimizer_state=True)
    trainer.model.load_state_dict(fairseq_weights(repo), strict=True)
    kit.save(trainer, out / "model.pt")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
