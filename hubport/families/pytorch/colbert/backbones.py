"""The encoders under ColBERT's projection: their config keys, special tokens and tensors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hubport.sdk import Draft, SourceError, read_json
from hubport.sdk.architectures import BARE, Architecture, bert, deberta, modernbert
from hubport.sdk.rules import Rules, drop, move, under

from .base_model import BaseFiles
from .checkpoint import ARCHITECTURE, leave_out
from .trainers import PUBLISHED


@dataclass(frozen=True)
class Backbone:
    architecture: Architecture
    special_tokens: Mapping[str, str]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Where its config class differs from BERT's."""
    reserved_positions: int = 0
    is_like_bert: bool = True
    """Whether its config has BERT's keys. If not, `defaults` has all that the rules read."""
    own_keys: Collection[str] = ()
    """Further keys of its config that may be published."""


_BRACKETS = {
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "unk_token": "[UNK]",
    "pad_token": "[PAD]",
    "mask_token": "[MASK]",
}
_ANGLES = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "cls_token": "<s>",
    "sep_token": "</s>",
    "unk_token": "<unk>",
    "pad_token": "<pad>",
    "mask_token": "<mask>",
}
_DEBERTA_DEFAULTS = {
    "layer_norm_eps": 1e-7,
    "type_vocab_size": 0,
    "position_biased_input": True,
    "relative_attention": False,
}
_MODERNBERT = Backbone(
    modernbert.MODERNBERT,
    _BRACKETS,
    {
        **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), False),
        "local_attention": 128,
        "max_position_embeddings": 8192,
    },
    is_like_bert=False,
    own_keys=(
        *("hidden_activation", "norm_eps", "cls_token_id", "sep_token_id"),
        *("global_attn_every_n_layers", "global_rope_theta", "local_rope_theta"),
        *("attention_dropout", "embedding_dropout", "mlp_dropout"),
    ),
)
BACKBONES = {
    "bert": Backbone(bert.BERT, _BRACKETS),
    "electra": Backbone(bert.ELECTRA, _BRACKETS, {"embedding_size": 128}),
    "roberta": Backbone(bert.ROBERTA, _ANGLES, {"pad_token_id": 1}, reserved_positions=2),
    "xlm-roberta": Backbone(bert.XLM_R, _ANGLES, {"pad_token_id": 1}, reserved_positions=2),
    "deberta": Backbone(deberta.DEBERTA, _BRACKETS, _DEBERTA_DEFAULTS),
    "deberta-v2": Backbone(deberta.DEBERTA_V2, _BRACKETS, _DEBERTA_DEFAULTS),
    "modernbert": _MODERNBERT,
}

_BERT_DEFAULTS = {
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
    "type_vocab_size": 2,
}
_REQUIRED = ("vocab_size", bert.WIDTH, bert.INNER, "num_hidden_layers", "num_attention_heads")
# The rules hold these against the tensors, wherever the config came from.
_SIZES = {*_REQUIRED, "embedding_size", "type_vocab_size"} - {"num_attention_heads"}
_PUBLIC = {
    *_REQUIRED,
    *_BERT_DEFAULTS,
    *_DEBERTA_DEFAULTS,
    *("model_type", "embedding_size", "bos_token_id", "eos_token_id", "is_decoder"),
    *("attention_probs_dropout_prob", "hidden_dropout_prob", "initializer_range"),
    *("attention_head_size", "max_relative_positions", "norm_rel_ebd", "pos_att_type"),
    *("position_buckets", "position_embedding_type", "share_att_key", "talking_head"),
    *("conv_act", "conv_groups", "conv_kernel_size"),
}
_WRITTEN_ANEW = {"architectures", "dtype", "torch_dtype", *PUBLISHED}


def adopt_backbone(base: BaseFiles, draft: Draft) -> Backbone:
    """Record the backbone's config, by allow-list."""
    config, settings = read_json(draft.depend_on(base.config)), draft.settings
    if config.get("auto_map"):
        raise SourceError("config.json asks for remote code (auto_map), which hubport never runs")
    model_type = settings.get("model_type", config.get("model_type"))
    if not isinstance(model_type, str) or model_type not in BACKBONES:
        raise SourceError(
            f"ColBERT on a backbone of model_type {model_type} is not supported",
            hint=f"hubport knows {', '.join(BACKBONES)}",
        )
    backbone = BACKBONES[model_type]
    config = _in_keys_of_version_4(config)
    known = {*_PUBLIC, *backbone.defaults, *backbone.own_keys}
    public = {key: config[key] for key in known if config.get(key) is not None}
    leave_out(draft, config, but=known | _WRITTEN_ANEW)
    inherited = _BERT_DEFAULTS if backbone.is_like_bert else {}
    settings.record("assumed", **{**inherited, **backbone.defaults})
    settings.record("checkpoint" if base.has_own_config else "assumed", **public)
    if not base.has_own_config:
        sizes = _SIZES.intersection(public).difference(draft.recipe.set)
        settings.record("shape", **{key: public[key] for key in sizes})
    settings.record("architecture", architectures=[ARCHITECTURE])
    for key in sorted(known.intersection(draft.recipe.set)):
        # The reference keeps what the checkpoint's own config says, unless the tensors refute it.
        is_needed = key in _SIZES or key not in public or not base.has_own_config
        value = draft.recipe.set[key]
        if value != public.get(key):
            draft.hint(key, value, f"{key} = {value!r}, which the user set", is_needed=is_needed)

    if absent := [key for key in _REQUIRED if type(settings.get(key)) is not int]:
        raise SourceError(
            f"config.json gives no number for {', '.join(absent)}", hint="give each with --set"
        )
    if (positions := settings.get("position_embedding_type", "absolute")) != "absolute":
        draft.refusals.add(f"transformers 5 has no position_embedding_type {positions}")
    return backbone


def _in_keys_of_version_4(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 saves ModernBERT's rotary bases under a key that 4 passes over."""
    match config.get("rope_parameters"):
        case {"full_attention": {"rope_theta": wide}, "sliding_attention": {"rope_theta": local}}:
            return config | {"global_rope_theta": wide, "local_rope_theta": local}
    return config


def lacks_pooler(backbone: Backbone, names: Collection[str]) -> bool:
    """ColBERT never uses the pooler, so some checkpoints go without."""
    architecture = backbone.architecture
    return bool(architecture.pooler) and f"{architecture.scope}.pooler.dense.weight" not in names


def backbone_rules(backbone: Backbone, config: Mapping[str, Any], names: Collection[str]) -> Rules:
    """Every tensor keeps its name. The rules say which there must be, and in what shape."""
    roles = backbone.architecture.roles(config, BARE, lacks_pooler=lacks_pooler(backbone, names))
    encoder: Rules = [
        [move(tensor.target, tensor.target, shape=tensor.shape) for tensor in roles],
        drop("embeddings.position_ids", because="a constant that transformers computes"),
        drop("embeddings.token_type_ids", because="a constant that transformers computes"),
    ]
    scope = backbone.architecture.scope  # as in transformers' classes with a head
    return [
        under(scope, scope, encoder),
        drop("cls.*", because="a pretraining head, which ColBERT does not use"),
        drop("lm_head.*", because="a pretraining head, which ColBERT does not use"),
    ]
