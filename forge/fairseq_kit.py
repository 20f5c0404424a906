"""The real fairseq, from hubport's runtime, set up as `fairseq-train` sets it up."""

import copy
import io
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import sentencepiece
import torch
from tokenizers import ByteLevelBPETokenizer

from hubport.reference.runtimes import FAIRSEQ
from hubport.reference.workers.fairseq.setup import import_fairseq
from hubport.reference.workers.fairseq.text import build_subwords

sys.path.insert(0, str(FAIRSEQ.install()))
fairseq = import_fairseq()


def train_sentencepiece(folder, sentences, size, kind="unigram"):
    """Write sentencepiece.bpe.model, and return fairseq's encoder for it."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        vocab_size=size,
        model_type=kind,
        character_coverage=1.0,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    path = folder / "sentencepiece.bpe.model"
    path.write_bytes(model.getvalue())
    return build_subwords({"bpe": "sentencepiece", "sentencepiece_model": str(path)})


def train_byte_bpe(folder, sentences, size):
    """Write encoder.json and vocab.bpe, and return fairseq's encoder for them."""
    trainer = ByteLevelBPETokenizer()
    trainer.train_from_iterator(sentences, vocab_size=size, show_progress=False)
    vocab, merges = map(Path, trainer.save_model(str(folder)))
    encoder_json, vocab_bpe = (
        vocab.rename(folder / "encoder.json"),
        merges.rename(folder / "vocab.bpe"),
    )
    return build_subwords(
        {"bpe": "gpt2", "gpt2_encoder_json": str(encoder_json), "gpt2_vocab_bpe": str(vocab_bpe)}
    )


def write_dictionary(path, lines):
    """Count the symbols in `lines`, and sort and pad them, as `fairseq-preprocess` does."""
    dictionary = fairseq.data.Dictionary()
    for line in lines:
        dictionary.encode_line(line, add_if_not_exist=True)
    dictionary.finalize()
    dictionary.save(str(path.absolute()))


def list_symbols(path, symbols):
    """Write a dictionary in a given order, as the official releases have it."""
    path.write_text("".join(f"{symbol} 1\n" for symbol in symbols), encoding="utf-8")


def copy_without_parent(node):
    """omegaconf copies each assigned node with the whole config above it, and then drops that."""
    parent = node._get_parent()
    return copy.deepcopy(node, {id(parent): parent})


def make_trainer(data, flags, **unflagged):
    """A `Trainer` for these flags. `unflagged` are options that only a config file can set."""
    from fairseq import options
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from fairseq.trainer import Trainer

    arguments = [str(data), "--cpu", "--batch-size=8", "--optimizer=adam", *flags.split()]
    parser = options.get_training_parser()
    parser._optionals.conflict_handler = "resolve"  # `denoising` repeats two flags of the model
    args = options.parse_args_and_arch(parser, arguments)
    vars(args).update(unflagged)
    with mock.patch("omegaconf.basecontainer.copy", SimpleNamespace(deepcopy=copy_without_parent)):
        config = convert_namespace_to_omegaconf(args)
    torch.manual_seed(config.common.seed)
    task = fairseq.tasks.setup_task(config.task)
    return Trainer(
        config, task, task.build_model(config.model), task.build_criterion(config.criterion)
    )


def make_hydra_trainer(task, model, criterion):
    """A `Trainer` as `fairseq-hydra-train` sets it up."""
    from fairseq.dataclass.configs import FairseqConfig
    from fairseq.dataclass.initialize import add_defaults
    from fairseq.trainer import Trainer
    from omegaconf import OmegaConf

    config = OmegaConf.create(OmegaConf.to_container(OmegaConf.structured(FairseqConfig)))
    config.task, config.model, config.criterion = task, model, criterion
    config.optimizer, config.lr_scheduler = {"_name": "adam"}, {"_name": "fixed"}
    config.common.cpu = config.checkpoint.no_save_optimizer_state = True
    config.checkpoint.save_dir = "/home/someone/secret-project"
    add_defaults(config)
    config = OmegaConf.create(OmegaConf.to_container(config, resolve=True, enum_to_str=True))
    OmegaConf.set_struct(config, True)
    torch.manual_seed(config.common.seed)
    task = fairseq.tasks.setup_task(config.task)
    model = task.build_model(config.model)
    return Trainer(config, task, model, task.build_criterion(config.criterion))


def randomise(model):
    """Fresh weights hide faults: biases are zero, and every GELU is alike near zero."""
    for name, parameter in model.named_parameters():
        is_gain = "norm" in name and name.endswith("weight")
        parameter.data.normal_(mean=float(is_gain), std=0.2)


def save(trainer, path):
    trainer.consolidate_optimizer()
    trainer.save_checkpoint(str(path.absolute()), {"train_iterator": {"epoch": 1}})
