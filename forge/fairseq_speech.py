"""What wav2vec 2.0 and HuBERT share: their sizes, and a trainer that is set up by hydra."""

import os

import torch

from forge import fairseq_kit as kit

LETTERS = "|ETAONIHSRDLUMWCFGYPBVK'XJQZ"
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


def make(folder, architecture, options, *, symbols=LETTERS, rewrite=None, zipped=True, **settings):
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # fairseq loads the pretrained model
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
        torch.save(state, path, _use_new_zipfile_serialization=zipped)


def tuned(pretrained, **options):
    return {"w2v_path": str((pretrained / "model.pt").absolute()), **options}
