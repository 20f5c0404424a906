"""Tiny wav2vec 2.0 and HuBERT checkpoints, a folder each: `python -m forge.fairseq_speech OUT`."""

import argparse
import os
import sys
from pathlib import Path

import torch

from forge import fairseq_kit as kit

LETTERS = "|ETAONIHSRDLUMWCFGYPBVK'XJQZ"
PHONES = ["aa", "b", "ch", "d", "eh", "ŋ", "sil"]
BASE = {
    "encoder_layers": 2,
    "encoder_embed_dim": 32,
    "encoder_ffn_embed_dim": 48,
    "encoder_attention_heads": 4,
    "conv_feature_layers": "[(16,10,5)] + [(16,3,2)] * 4 + [(16,2,2)] * 2",
    "conv_pos": 16,
    "conv_pos_groups": 4,
    "final_dim": 12,
}
LARGE = BASE | {"extractor_mode": "layer_norm", "layer_norm_first": True, "conv_bias": True}
QUANTISER = {"quantize_targets": True, "latent_vars": 6, "latent_dim": 20}
TASKS = {
    "wav2vec": {"_name": "audio_pretraining"},
    "wav2vec2": {"_name": "audio_pretraining"},
    "wav2vec_ctc": {"_name": "audio_finetuning", "labels": "ltr"},
    "wav2vec_seq2seq": {"_name": "audio_finetuning", "labels": "ltr", "autoregressive": True},
    "hubert": {"_name": "hubert_pretraining", "labels": ["km"], "label_rate": 50},
    "hubert_ctc": {"_name": "hubert_pretraining", "labels": ["ltr"], "fine_tuning": True},
}


def make_trainer(data, architecture, options, *, normalize=False, **criterion):
    """A `Trainer` as `fairseq-hydra-train` sets it up."""
    from fairseq.dataclass.configs import FairseqConfig
    from fairseq.dataclass.initialize import add_defaults
    from fairseq.trainer import Trainer
    from omegaconf import OmegaConf

    is_pretraining = architecture in ("wav2vec", "wav2vec2", "hubert")
    config = OmegaConf.create(OmegaConf.to_container(OmegaConf.structured(FairseqConfig)))
    config.task = TASKS[architecture] | {"data": str(data.absolute()), "normalize": normalize}
    config.model = {"_name": architecture, **options}
    config.criterion = {"_name": architecture.rstrip("2") if is_pretraining else "ctc", **criterion}
    config.optimizer, config.lr_scheduler = {"_name": "adam"}, {"_name": "fixed"}
    config.common.cpu = config.checkpoint.no_save_optimizer_state = True
    config.checkpoint.save_dir = "/home/someone/secret-project"
    add_defaults(config)
    config = OmegaConf.create(OmegaConf.to_container(config, resolve=True, enum_to_str=True))
    OmegaConf.set_struct(config, True)
    torch.manual_seed(config.common.seed)
    task = kit.fairseq.tasks.setup_task(config.task)
    model = task.build_model(config.model)
    return Trainer(config, task, model, task.build_criterion(config.criterion))


def make(folder, architecture, options, *, symbols=LETTERS, rewrite=None, **settings):
    folder.mkdir(parents=True)
    if architecture == "hubert":
        kit.list_symbols(folder / "dict.km.txt", range(10))
    elif "labels" in TASKS[architecture]:
        kit.list_symbols(folder / "dict.ltr.txt", symbols)
    trainer = make_trainer(folder, architecture, options, **settings)
    kit.randomise(trainer.model)
    for module in trainer.model.modules():  # those among the convolutions go by numbers
        if (
            isinstance(module, torch.nn.GroupNorm | torch.nn.LayerNorm)
            and module.weight is not None
        ):
            module.weight.data.normal_(mean=1, std=0.2)
    kit.save(trainer, path := folder / "model.pt")
    if rewrite:
        rewrite(state := torch.load(path, weights_only=False), trainer)
        torch.save(state, path, _use_new_zipfile_serialization=rewrite is not as_version_0_10)


def flat(config):
    """The one Namespace that stood for every section before hydra."""
    sections = {name: dict(config[name] or {}) for name in ("task", "criterion", "model")}
    options = {key: value for section in sections.values() for key, value in section.items()}
    for later in ("_name", "layer_type", "required_seq_len_multiple", "crop_seq_to_multiple"):
        options.pop(later, None)
    if "latent_temp" in options:
        options["latent_temp"] = str(tuple(options["latent_temp"]))
    if "post_process" in options:
        options["remove_bpe"] = options.pop("post_process")
    if "w2v_args" in options:
        options["w2v_args"] = flat(options["w2v_args"])
    return argparse.Namespace(**options, arch=config["model"]["_name"], task="audio_pretraining")


def as_version_0_10(state, _):
    state["args"] = flat(state.pop("cfg"))
    del state["task_state"]


def with_w2v_args(state, trainer):
    """As the released models have them. HuBERT's task in 0.12 does not pass them on."""
    from omegaconf import OmegaConf

    nested = OmegaConf.to_container(trainer.model.cfg.w2v_args, enum_to_str=True)
    state["cfg"]["model"]["w2v_args"] = OmegaConf.create(nested)


def in_half_precision(state, _):
    state["model"] = {name: tensor.half() for name, tensor in state["model"].items()}


def main(out):
    def tuned(pretrained, **options):
        return {"w2v_path": str((out / pretrained / "model.pt").absolute()), **options}

    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # fairseq's own load
    large = {"normalize": True}
    make(out / "base", "wav2vec2", BASE | QUANTISER)
    make(out / "large", "wav2vec2", LARGE | QUANTISER, **large)
    make(out / "version-0.10", "wav2vec2", BASE | QUANTISER, rewrite=as_version_0_10)
    unusual = {
        "conv_feature_layers": "[(16,8,4), (24,4,3)] + 2 * [(32,3,2)]",
        "conv_pos": 7,
        "activation_fn": "relu",
        "mask_prob": 0.0,
    }
    make(out / "unusual", "wav2vec2", BASE | unusual, rewrite=in_half_precision, **large)
    make(out / "glu", "wav2vec2", BASE | QUANTISER | {"target_glu": True})
    make(out / "base-ctc", "wav2vec_ctc", tuned("base", blank_weight=0.7))
    make(out / "large-ctc", "wav2vec_ctc", tuned("large"), **large)
    make(out / "version-0.10-ctc", "wav2vec_ctc", tuned("large"), rewrite=as_version_0_10, **large)

    make(out / "hubert-base", "hubert", BASE)
    make(out / "hubert-large", "hubert", LARGE, **large)
    make(out / "hubert-ctc", "hubert_ctc", tuned("hubert-large"), rewrite=with_w2v_args, **large)
    make(
        out / "hubert-phones",
        "hubert_ctc",
        tuned("hubert-base"),
        symbols=PHONES,
        post_process="none",
    )

    inexpressible = {"layer_type": "conformer", "pos_conv_depth": 2, "crop_seq_to_multiple": 2}
    make(out / "conformer", "wav2vec2", BASE | inexpressible)
    decoder = {"decoder_embed_dim": 32, "decoder_ffn_embed_dim": 48, "decoder_layers": 1}
    make(out / "seq2seq", "wav2vec_seq2seq", tuned("base", **decoder))
    first = {"conv_feature_layers": "[(16,10,5)]", "conv_aggregator_layers": "[(16,2,1)]"}
    make(out / "wav2vec-1", "wav2vec", first)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
