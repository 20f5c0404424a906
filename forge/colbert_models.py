"""Tiny ColBERT checkpoints that colbert-ai saved, and what it makes of a few texts with each.

python -m forge.colbert_models OUT
"""

import json
import shutil
import string
import sys
from pathlib import Path

import numpy as np
import sentencepiece
import torch

from forge.colbert_kit import colbert, embed, load_checkpoint, save_dnn

# isort: split
# Only now are these the versions of colbert-ai's runtime.
import transformers
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

from forge.corpus import FACTS, PROSE, SENTENCES

TEXTS = {
    "queries": ["What is the capital of Peru?", "Zoë's café 東京", " ".join(PROSE[:9])],
    "documents": [FACTS[12], "a+b=c, {x|y} (déjà vu)! ☃", " ".join(PROSE[:60])],
}
PRIVATE = {"triples": "/home/ada/clinic.jsonl", "experiment": "secret-sweep"}
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 256,
}


def wordpiece(folder, kind):
    trainer = BertWordPieceTokenizer()
    special = ["[PAD]", "[unused0]", "[unused1]", "[unused2]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    trainer.train_from_iterator(SENTENCES, 300, special_tokens=special, show_progress=False)
    return kind(*trainer.save_model(str(folder)))


def byte_bpe(folder, kind, special):
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator(SENTENCES, 350, special_tokens=special, show_progress=False)
    return kind(*trainer.save_model(str(folder)))


def unigram(path, kind, **options):
    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*SENTENCES, " ".join(string.punctuation[:20])]),
            model_writer=file,
            vocab_size=200,
            hard_vocab_limit=False,
            minloglevel=2,
            **options,
        )
    return kind(str(path))


def bert(folder):
    return wordpiece(folder, transformers.BertTokenizerFast), {}, {}


def electra(folder):
    options = {"query_token_id": "[unused2]", "attend_to_mask_tokens": True, "query_maxlen": 20}
    options |= {"mask_punctuation": False, "doc_maxlen": 50}
    return wordpiece(folder, transformers.ElectraTokenizerFast), {"embedding_size": 8}, options


def roberta(folder):
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer = byte_bpe(folder, transformers.RobertaTokenizerFast, special)
    tokenizer.add_tokens(["[Q]", "[D]"])
    return tokenizer, {"type_vocab_size": 1}, {"query_token_id": "[Q]", "doc_token_id": "[D]"}


def xlm_roberta(folder):
    tokenizer = unigram(folder / "sentencepiece.bpe.model", transformers.XLMRobertaTokenizerFast)
    return tokenizer, {"type_vocab_size": 1}, {}


def deberta(folder):
    special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
    config = {"relative_attention": True, "pos_att_type": "c2p|p2c", "position_biased_input": False}
    return byte_bpe(folder, transformers.DebertaTokenizerFast, special), config, {}


def deberta_v2(folder):
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    pieces = {
        "pad_piece": "[PAD]",
        "bos_piece": "[CLS]",
        "eos_piece": "[SEP]",
        "unk_piece": "[UNK]",
    }
    tokenizer = unigram(folder / "spm.model", transformers.DebertaV2TokenizerFast, **ids, **pieces)
    config = {"relative_attention": True, "pos_att_type": "p2c|c2p", "position_biased_input": False}
    config |= {"position_buckets": 16, "norm_rel_ebd": "layer_norm", "share_att_key": True}
    return tokenizer, config, {}


def modernbert(folder):
    special = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", "[unused0]", "[unused1]"]
    same = byte_bpe(folder, transformers.DebertaTokenizerFast, special)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=same.backend_tokenizer,
        model_input_names=["input_ids", "attention_mask"],
        **{f"{token[1:-1].lower()}_token": token for token in special[:5]},
    )
    ids = {"pad": 0, "bos": 1, "cls": 1, "eos": 2, "sep": 2}
    return tokenizer, {f"{role}_token_id": index for role, index in ids.items()}, {}


def make(out, backbone):
    """Start ColBERT from a base model, as training does, and save it with every weight random."""
    name = backbone.__name__.replace("_", "-")
    (base := out / "bases" / name).mkdir(parents=True)
    tokenizer, sizes, options = backbone(base)
    config = transformers.AutoConfig.for_model(name, vocab_size=len(tokenizer), **SIZES, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(base)
    tokenizer.save_pretrained(base)
    settings = colbert.infra.ColBERTConfig(dim=12, **options, **PRIVATE)
    checkpoint = load_checkpoint(str(base), settings)
    for key, parameter in checkpoint.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("orm.weight" in key), std=0.3)
    checkpoint.save(str(out / name))
    np.savez(out / f"{name}.npz", **embed(out / name, **TEXTS))
    return checkpoint


def main(out):
    torch.manual_seed(0)
    checkpoint, *_ = [
        make(out, backbone)
        for backbone in (bert, electra, roberta, xlm_roberta, deberta, deberta_v2, modernbert)
    ]
    (out / "texts.json").write_text(json.dumps(TEXTS))
    (out / "v1").mkdir()
    save_dnn(checkpoint.model, out / "v1/colbert.dnn", {"dim": 12, "query_maxlen": 24, **PRIVATE})
    (out / "v1-base").mkdir()
    for name in ("config.json", "vocab.txt"):
        shutil.copy(out / "bases/bert" / name, out / "v1-base")
    shutil.rmtree(out / "bases")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
