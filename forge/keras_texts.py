"""Keras models with tokenizers as transformers 4 saves them: python -m forge.keras_texts OUT"""

import sys
from pathlib import Path

from forge.corpus import SENTENCES
from forge.keras_configs import FAMILIES
from forge.keras_models import run_in_runtime, save_model

END = "<|endoftext|>"


def save_bert(folder):
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertTokenizerFast

    (trained := BertWordPieceTokenizer()).train_from_iterator(SENTENCES, 250, show_progress=False)
    tokenizer = BertTokenizerFast(*trained.save_model(str(folder)), model_max_length=48)
    labels = {"id2label": {0: "no", 1: "yes"}, "label2id": {"no": 0, "yes": 1}}
    save(folder, "bert", "BertForSequenceClassification", tokenizer, **labels)


def save_gpt2(folder):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import GPT2TokenizerFast

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(SENTENCES, 330, show_progress=False, special_tokens=[END])
    tokenizer = GPT2TokenizerFast(*trained.save_model(str(folder)), model_max_length=48)
    save(folder, "gpt2", "GPT2LMHeadModel", tokenizer, bos_token_id=0, eos_token_id=0)


def save(folder, family, class_name, tokenizer, **settings):
    tokenizer.save_pretrained(folder)
    sizes = FAMILIES[family][1] | {"vocab_size": len(tokenizer)}
    save_model(folder, family, class_name, sizes | settings)


def main(out):
    from workers.tensorflow.setup import import_tensorflow

    import_tensorflow()
    for name, save_family in {"bert": save_bert, "gpt2": save_gpt2}.items():
        (out / name).mkdir(parents=True)
        save_family(out / name)


if __name__ == "__main__":
    if sys.argv[1] == "--in-runtime":
        main(Path(sys.argv[2]))
    else:
        run_in_runtime("--in-runtime", sys.argv[1], module="keras_texts")
