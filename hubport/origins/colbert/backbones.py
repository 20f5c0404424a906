"""The encoders under ColBERT's projection: their config keys, special tokens and tensors."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from hubport.errors import SourceError
from hubport.mapping.rules import Rule, Rules, Shape, drop, linear, move, norm, repeat, under
from hubport.origins.colbert.base_model import BaseFiles
from hubport.origins.colbert.checkpoint import ARCHITECTURE, leave_out
from hubport.origins.colbert.trainers import PUBLISHED
from hubport.origins.conversion import Draft
from hubport.tokenization.text import read_json

WIDTH, INNER = "hidden_size", "intermediate_size"


@dataclass(frozen=True)
class Backbone:
    scope: str
    """Where colbert-ai keeps the encoder: its `base_model_prefix`."""
    special_tokens: Mapping[str, str]
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Where its config class differs from BERT's."""
    has_pooler: bool = False
    reserved_positions: int = 0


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
_ROBERTA = Backbone("roberta", _ANGLES, {"pad_token_id": 1}, has_pooler=True, reserved_positions=2)
_DEBERTA = Backbone(
    "deberta",
    _BRACKETS,
    {
        "layer_norm_eps": 1e-7,
        "type_vocab_size": 0,
        "position_biased_input": True,
        "relative_attention": False,
    },
)
BACKBONES = {
    "bert": Backbone("bert", _BRACKETS, has_pooler=True),
    "electra": Backbone("electra", _BRACKETS, {"embedding_size": 128}),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "deberta": _DEBERTA,
    "deberta-v2": _DEBERTA,
}

_BERT_DEFAULTS = {
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "max_position_embeddings": 512,
    "pad_token_id": 0,
    "type_vocab_size": 2,
}
_REQUIRED = ("vocab_size", WIDTH, INNER, "num_hidden_layers", "num_attention_heads")
# The rules hold these against the tensors, wherever the config came from.
_SIZES = {"vocab_size", WIDTH, INNER, "num_hidden_layers", "embedding_size", "type_vocab_size"}
_PUBLIC = {
    *_REQUIRED,
    *_BERT_DEFAULTS,
    *_DEBERTA.defaults,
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
    public = {key: config[key] for key in _PUBLIC if config.get(key) is not None}
    leave_out(draft, config, but=_PUBLIC | _WRITTEN_ANEW)

    settings.record("assumed", **{**_BERT_DEFAULTS, **backbone.defaults})
    settings.record("checkpoint" if base.has_own_config else "assumed", **public)
    if not base.has_own_config:
        settings.record(
            "shape", **{k: public[k] for k in _SIZES - {*draft.recipe.set} if k in public}
        )
    settings.record("architecture", architectures=[ARCHITECTURE])
    for key in sorted(_PUBLIC.intersection(draft.recipe.set)):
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


def lacks_pooler(backbone: Backbone, names: Collection[str]) -> bool:
    """ColBERT never uses the pooler, so some checkpoints go without."""
    return backbone.has_pooler and f"{backbone.scope}.pooler.dense.weight" not in names


def backbone_rules(backbone: Backbone, config: Mapping[str, Any], names: Collection[str]) -> Rules:
    """Every tensor keeps its name. The rules say which there must be, and in what shape."""
    keeps_pooler = backbone.has_pooler and not lacks_pooler(backbone, names)
    layer = [
        _self_attention(config),
        _linear("attention.output.dense", WIDTH, WIDTH),
        _norm("attention.output.LayerNorm"),
        _linear("intermediate.dense", WIDTH, INNER),
        _linear("output.dense", INNER, WIDTH),
        _norm("output.LayerNorm"),
    ]
    encoder: Rules = [
        _embeddings(config),
        _deberta_encoder(config) if backbone is _DEBERTA else [],
        repeat(config["num_hidden_layers"], "encoder.layer.{n}", "encoder.layer.{n}", layer),
        _linear("pooler.dense", WIDTH, WIDTH) if keeps_pooler else [],
        drop("embeddings.position_ids", because="a constant that transformers computes"),
        drop("embeddings.token_type_ids", because="a constant that transformers computes"),
    ]
    return [
        under(backbone.scope, backbone.scope, encoder),
        drop("cls.*", because="a pretraining head, which ColBERT does not use"),
        drop("lm_head.*", because="a pretraining head, which ColBERT does not use"),
    ]


def _embeddings(config: Mapping[str, Any]) -> Iterator[Rule | Rules]:
    model_type = config["model_type"]
    is_deberta = model_type.startswith("deberta")
    may_be_narrow = "embedding_size" in config and (is_deberta or model_type == "electra")
    width = "embedding_size" if may_be_narrow else WIDTH
    yield _keep("embeddings.word_embeddings.weight", ("vocab_size", width))
    yield _norm("embeddings.LayerNorm", WIDTH if is_deberta else width)
    if has_absolute_positions(config):
        yield _keep("embeddings.position_embeddings.weight", ("max_position_embeddings", width))
    if config["type_vocab_size"]:
        yield _keep("embeddings.token_type_embeddings.weight", ("type_vocab_size", width))
    if config[width] != config[WIDTH]:
        if is_deberta:
            yield _keep("embeddings.embed_proj.weight", (WIDTH, width))
        else:
            yield _linear("embeddings_project", width, WIDTH)


def has_absolute_positions(config: Mapping[str, Any]) -> bool:
    return bool(config.get("position_biased_input", True))


def _self_attention(config: Mapping[str, Any]) -> Iterator[Rule | Rules]:
    scope = "attention.self"
    relative = (config.get("relative_attention") and config.get("pos_att_type")) or ""
    if config["model_type"] == "deberta":
        yield _keep(f"{scope}.in_proj.weight", (3 * config[WIDTH], WIDTH))
        yield [_keep(f"{scope}.{bias}", (WIDTH,)) for bias in ("q_bias", "v_bias")]
        if "c2p" in relative:
            yield _keep(f"{scope}.pos_proj.weight", (WIDTH, WIDTH))
        if "p2c" in relative:
            yield _linear(f"{scope}.pos_q_proj", WIDTH, WIDTH)
        return
    names = ["query", "key", "value"]
    if config["model_type"] == "deberta-v2":
        if not config.get("share_att_key"):
            names += [
                n for term, n in (("c2p", "pos_key"), ("p2c", "pos_query")) if term in relative
            ]
        names = [f"{name}_proj" for name in names]
    yield [_linear(f"{scope}.{name}", WIDTH, WIDTH) for name in names]


def _deberta_encoder(config: Mapping[str, Any]) -> Iterator[Rule | Rules]:
    if config["relative_attention"]:
        spans = (config.get(key, -1) for key in ("position_buckets", "max_relative_positions"))
        span = next((each for each in spans if each > 0), config["max_position_embeddings"])
        yield _keep("encoder.rel_embeddings.weight", (2 * span, WIDTH))
    if "layer_norm" in config.get("norm_rel_ebd", ""):
        yield _norm("encoder.LayerNorm")
    if config.get("conv_kernel_size", 0) > 0:
        channels = config[WIDTH] // config.get("conv_groups", 1)
        yield _keep("encoder.conv.conv.weight", (WIDTH, channels, "conv_kernel_size"))
        yield _keep("encoder.conv.conv.bias", (WIDTH,))
        yield _norm("encoder.conv.LayerNorm")


def _keep(name: str, shape: Shape) -> Rule:
    return move(name, name, shape=shape)


def _linear(name: str, inputs: str, outputs: str) -> Rules:
    return linear(name, name, inputs, outputs)


def _norm(name: str, width: str = WIDTH) -> Rules:
    return norm(name, name, width)
