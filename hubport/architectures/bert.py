"""BERT, and the encoders that vary it: RoBERTa, ELECTRA, ConvBERT, ALBERT, BigBird and RoFormer."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from hubport.architectures.architecture import (
    CLASSIFIER,
    MASKED_LM,
    PRETRAINING,
    SPANS,
    TAGGER,
    Architecture,
    Config,
)
from hubport.mapping.rules import Rules, linear, move, norm, repeat, under

WIDTH, INNER, EMBEDDED = "hidden_size", "intermediate_size", "embedding_size"
LENGTH, TYPES = "max_position_embeddings", "type_vocab_size"


def embeddings(
    config: Config, width: str = WIDTH, norm_width: str | None = WIDTH, *, positions: bool = True
) -> Rules:
    """Without `norm_width`, there is no norm on the embeddings."""

    def table(role: str, name: str, rows: str) -> Rules:
        return [move(f"{role}.weight", f"embeddings.{name}.weight", shape=(rows, width))]

    return [
        table("words", "word_embeddings", "vocab_size"),
        norm("embedding_norm", "embeddings.LayerNorm", norm_width) if norm_width else [],
        table("positions", "position_embeddings", LENGTH) if positions else [],
        table("types", "token_type_embeddings", TYPES) if config[TYPES] else [],
    ]


def _projections(scope: str = "attention.self", outputs: int | str = WIDTH) -> Rules:
    return [linear(role, f"{scope}.{role}", WIDTH, outputs) for role in ("query", "key", "value")]


_FEED_FORWARD = (
    linear("up", "intermediate.dense", WIDTH, INNER),
    linear("down", "output.dense", INNER, WIDTH),
)


def layers(
    config: Config,
    attention: Rules = (),
    feed_forward: Rules = _FEED_FORWARD,
    norms: tuple[str, str] = ("attention.output.LayerNorm", "output.LayerNorm"),
) -> Rules:
    layer = [
        attention or _projections(),
        linear("attention_output", "attention.output.dense", WIDTH, WIDTH),
        norm("attention_norm", norms[0], WIDTH),
        feed_forward,
        norm("feed_forward_norm", norms[1], WIDTH),
    ]
    return repeat(config["num_hidden_layers"], "layer.{n}", "encoder.layer.{n}", layer)


def _masked_lm(config: Config, scope: str, dense: str, last_norm: str, width: str = WIDTH) -> Rules:
    head: list[Rules] = [
        linear("lm.dense", dense, WIDTH, width),
        norm("lm.norm", last_norm, width),
        [move("lm.bias", "bias", shape=("vocab_size",))],
    ]
    # Untying the weight unties the bias too, and transformers then wants it under both names.
    untied = linear("untied", "decoder", width, "vocab_size")
    return under("", scope, [head, [] if config.get("tie_word_embeddings", True) else untied])


def _linear_heads(labels: int) -> dict[str, Rules]:
    classifier = linear("logits", "classifier", WIDTH, labels)
    spans = linear("logits", "qa_outputs", WIDTH, labels)
    return {CLASSIFIER: classifier, TAGGER: classifier, SPANS: spans}


def _two_layer_classifier(labels: int) -> Rules:
    head = [linear("dense", "dense", WIDTH, WIDTH), linear("out_proj", "out_proj", WIDTH, labels)]
    return under("classifier", "classifier", head)


def _bert_heads(config: Config, labels: int) -> Mapping[str, Rules]:
    masked_lm = _masked_lm(config, "cls.predictions", "transform.dense", "transform.LayerNorm")
    pretraining = [masked_lm, linear("sentences", "cls.seq_relationship", WIDTH, 2)]
    return _linear_heads(labels) | {MASKED_LM: masked_lm, PRETRAINING: pretraining}


def _roberta_heads(config: Config, labels: int) -> Mapping[str, Rules]:
    masked_lm = _masked_lm(config, "lm_head", "dense", "layer_norm")
    return {MASKED_LM: masked_lm, CLASSIFIER: _two_layer_classifier(labels)}


def _xl_body(config: Config) -> Rules:
    yield embeddings(config, norm_width=None)
    yield layers(config, norms=("attention.self_attn_layer_norm", "LayerNorm"))
    yield norm("final_norm", "encoder.LayerNorm", WIDTH)


def _pre_norm_body(config: Config) -> Rules:
    yield embeddings(config)
    yield layers(config, norms=("attention.LayerNorm", "intermediate.LayerNorm"))
    yield norm("final_norm", "LayerNorm", WIDTH)


def _electra_body(config: Config, attention: Rules = (), dense: Rules = _FEED_FORWARD) -> Rules:
    widening = linear("widening", "embeddings_project", EMBEDDED, WIDTH)
    is_narrow = config[EMBEDDED] != config[WIDTH]
    stack = layers(config, attention, dense)
    return [embeddings(config, EMBEDDED, EMBEDDED), widening if is_narrow else [], stack]


def _electra_heads(config: Config, labels: int, *, detects: bool = True) -> Mapping[str, Rules]:
    untied = move("untied.weight", "generator_lm_head.weight", shape=("vocab_size", EMBEDDED))
    generator: Rules = [
        linear("lm.dense", "generator_predictions.dense", WIDTH, EMBEDDED),
        norm("lm.norm", "generator_predictions.LayerNorm", EMBEDDED),
        move("lm.bias", "generator_lm_head.bias", shape=("vocab_size",)),
        [] if config.get("tie_word_embeddings", True) else untied,
    ]
    discriminator = [
        linear("detector.dense", "discriminator_predictions.dense", WIDTH, WIDTH),
        linear("detector.logits", "discriminator_predictions.dense_prediction", WIDTH, 1),
    ]
    own = {MASKED_LM: generator, CLASSIFIER: _two_layer_classifier(labels)}
    return _linear_heads(labels) | own | ({PRETRAINING: discriminator} if detects else {})


def _convbert_body(config: Config) -> Rules:
    ratio, taps, groups = config["head_ratio"], "conv_kernel_size", "num_groups"
    half, all_taps = config[WIDTH] // ratio, config["num_attention_heads"] // ratio * config[taps]
    span_key = [
        move("depthwise", "depthwise.weight", shape=(WIDTH, 1, taps)),
        move("pointwise", "pointwise.weight", shape=(half, WIDTH, 1)),
        move("bias", "bias", shape=(half, 1)),
    ]
    attention = [
        _projections(outputs=half),
        under("span_key", "attention.self.key_conv_attn_layer", span_key),
        linear("span_kernel", "attention.self.conv_kernel_layer", half, all_taps),
        linear("span_value", "attention.self.conv_out_layer", WIDTH, half),
    ]

    def grouped(role: str, scope: str, inputs: str, outputs: str) -> Rules:
        shape = (groups, config[inputs] // config[groups], config[outputs] // config[groups])
        dense = [move("weight", "weight", shape=shape), move("bias", "bias", shape=(outputs,))]
        return under(role, f"{scope}.dense", dense)

    in_groups = grouped("up", "intermediate", WIDTH, INNER), grouped("down", "output", INNER, WIDTH)
    return _electra_body(config, attention, in_groups if config[groups] > 1 else _FEED_FORWARD)


def _albert_body(config: Config) -> Rules:
    layer = [
        _projections("attention"),
        linear("attention_output", "attention.dense", WIDTH, WIDTH),
        norm("attention_norm", "attention.LayerNorm", WIDTH),
        linear("up", "ffn", WIDTH, INNER),
        linear("down", "ffn_output", INNER, WIDTH),
        norm("feed_forward_norm", "full_layer_layer_norm", WIDTH),
    ]
    group = repeat(config["inner_group_num"], "layer.{n}", "albert_layers.{n}", layer)
    return [
        embeddings(config, EMBEDDED, EMBEDDED),
        linear("widening", "encoder.embedding_hidden_mapping_in", EMBEDDED, WIDTH),
        repeat(config["num_hidden_groups"], "group.{n}", "encoder.albert_layer_groups.{n}", group),
    ]


def _albert_heads(config: Config, labels: int) -> Mapping[str, Rules]:
    masked_lm = _masked_lm(config, "predictions", "dense", "LayerNorm", EMBEDDED)
    pretraining = [masked_lm, linear("sentences", "sop_classifier.classifier", WIDTH, labels)]
    return _linear_heads(labels) | {MASKED_LM: masked_lm, PRETRAINING: pretraining}


def _big_bird_body(config: Config) -> Rules:
    unbiased = [
        move(f"{role}.weight", f"attention.self.{role}.weight", shape=(WIDTH, WIDTH))
        for role in ("query", "key", "value")
    ]
    return [embeddings(config), layers(config, () if config["use_bias"] else unbiased)]


def _big_bird_heads(config: Config, labels: int) -> Mapping[str, Rules]:
    return {head: _bert_heads(config, labels)[head] for head in (MASKED_LM, PRETRAINING)}


def _roformer_body(config: Config) -> Rules:
    shape = (LENGTH, config[WIDTH] // config["num_attention_heads"])
    yield embeddings(config, EMBEDDED, EMBEDDED, positions=False)
    if config[EMBEDDED] != config[WIDTH]:
        yield linear("widening", "embeddings_project", EMBEDDED, WIDTH)
    yield move("sinusoids.weight", "encoder.embed_positions.weight", shape=shape)
    yield layers(config)


def _roformer_heads(config: Config, labels: int) -> Mapping[str, Rules]:
    names = "cls.predictions", "transform.dense", "transform.LayerNorm"
    return {MASKED_LM: _masked_lm(config, *names, EMBEDDED)}


def _body(config: Config) -> Rules:
    return [embeddings(config), layers(config)]


_POOLER, _POOLED = linear("pooler", "pooler.dense", WIDTH, WIDTH), (PRETRAINING, CLASSIFIER)
_ALBERT_POOLER = linear("pooler", "pooler", WIDTH, WIDTH)

BERT = Architecture("bert", "Bert", "bert", _body, _bert_heads, _POOLER, _POOLED)
ALBERT = Architecture(
    "albert", "Albert", "albert", _albert_body, _albert_heads, _ALBERT_POOLER, _POOLED
)
ELECTRA = Architecture("electra", "Electra", "electra", _electra_body, _electra_heads)
CONVBERT = Architecture(
    "convbert", "ConvBert", "convbert", _convbert_body, partial(_electra_heads, detects=False)
)
BIG_BIRD = Architecture(
    "big_bird",
    "BigBird",
    "bert",
    _big_bird_body,
    _big_bird_heads,
    _ALBERT_POOLER,
    (PRETRAINING, MASKED_LM),
)
ROFORMER = Architecture("roformer", "RoFormer", "roformer", _roformer_body, _roformer_heads)
ROBERTA = Architecture("roberta", "Roberta", "roberta", _body, _roberta_heads, _POOLER)
XLM_R = replace(ROBERTA, model_type="xlm-roberta", class_prefix="XLMRoberta")
XLM_R_XL = replace(ROBERTA, model_type="xlm-roberta-xl", class_prefix="XLMRobertaXL", body=_xl_body)
ROBERTA_PRE_NORM = replace(
    ROBERTA,
    model_type="roberta-prelayernorm",
    class_prefix="RobertaPreLayerNorm",
    scope="roberta_prelayernorm",
    body=_pre_norm_body,
)
