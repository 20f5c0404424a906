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
    "data2vec_audio": {"_name": "audio_pretraining"},
    "wav2vec_ctc": {"_name": "audio_finetuning", "labels": "ltr"},
    "wav2vec_seq2seq": {"_name": "audio_finetuning", "labels": "ltr", "autoregressive": True},
    "hubert": {"_name": "hubert_pretraining", "labels": ["km"], "label_rate": 50},
    "hubert_ctc": {"_name": "hubert_pretraining", "labels": ["ltr"], "fine_tuning": True},
}
CRITERIA = {
    "wav2vec": "wav2vec",
    "wav2vec2": "wav2vec",
    "hubert": "hubert",
    "data2vec_audio": "model",
}
QUANTISER = {"quantize_targets": True, "latent_vars": 6, "latent_dim": 20}


def make_trainer(data, architecture, options, *, normalize=False, **criterion):
    return kit.make_hydra_trainer(
        TASKS[architecture] | {"data": str(data.absolute()), "normalize": normalize},
        {"_name": architecture, **options},
        {"_name": CRITERIA.get(architecture, "ctc"), **criterion},
    )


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
        if isinstance(module, torch.nn.BatchNorm1d):
            module.running_mean.normal_(std=0.3)
            module.running_var.uniform_(0.5, 2)
    kit.save(trainer, path := folder / "model.pt")
    if rewrite:
        rewrite(state := torch.load(path, weights_only=False), trainer)
        torch.save(state, path, _use_new_zipfile_serialization=zipped)


def tuned(pretrained, **options):
    return {"w2v_path": str((pretrained / "model.pt").absolute()), **options}


def noise(*shape, mean=0.0):
    return mean + 0.2 * torch.randn(shape)
