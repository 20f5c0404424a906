"""RoFormer as bert4keras saves it: BERT's names without a table of positions.

Nothing else in its files tells of the rotation, so the reference has to be told of it.
"""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from hubport.sdk import Array, Conversion, Draft, SourceError, Tensor
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Rules, fill, move, repeat
from hubport.sdk.tf1 import Tf1Checkpoint, heads, layers, vocabulary, within
from hubport.sdk.tf1.config import HEADS, LAYERS, Config
from hubport.sdk.tf1.layers import WORDS, dense, norm, scoped
from hubport.sdk.tf1.model import Encoder, Tf1Model, assemble, require_one_part
from hubport.sdk.tokenizers import Tokenizer

PREDICTIONS = "cls/predictions"
USUAL_LENGTH = 512

_WITHOUT_CLASS = {
    "use_relative_position": "NEZHA's relative positions",
    "residual_attention_scores": "attention scores that carry over between layers",
    "shared_segment_embeddings": "token types that are looked up among the words",
}
_CHINESE_WORD = re.compile(r"[\u4e00-\u9fff]{2,}")


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    """A BERT whose positions are misnamed or were dropped is still BERT's to refuse."""
    names = (*checkpoint.tensors, *checkpoint.graph.graph.nodes)
    has_positions = any(re.search(r"pos\w*emb|embeddings/pos|wpe", name, re.I) for name in names)
    needed = (WORDS, "embeddings/token_type_embeddings", "encoder/layer_*/attention/self/*")
    tables = [name for name in checkpoint.weights if re.search(r"embeddings/[^/]+$", name)]
    is_bert = all(checkpoint.has(within(checkpoint.tower, name)) for name in needed)
    return is_bert and not has_positions and len({n.rpartition("/")[2] for n in tables}) == 2


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    config, tower = Config.read(draft), checkpoint.tower
    _refuse_other_models(checkpoint, config)
    require_one_part(checkpoint)
    words, layer = within(tower, WORDS), within(tower, "encoder/layer_")
    inner_bias, gain = f"{layer}0/intermediate/dense/bias", f"{layer}0/output/LayerNorm/gamma"
    width, inner = checkpoint.shape(f"{layer}0/intermediate/dense/kernel", rank=2)
    config.from_shapes(
        hidden_size=width, intermediate_size=inner, num_hidden_layers=checkpoint.count(layer)
    )
    layers.record_head_count(checkpoint, config, f"{layer}0/attention/self/query/bias")
    layers.record_functions(checkpoint, config, inner_bias, gain, usual_gelu="gelu")
    rules: Rules = [
        scoped(tower, "", _embeddings(checkpoint, config)),
        _rotation(checkpoint, config),
        repeat(config[LAYERS], layer + "{n}", "layer.{n}", layers.LAYER, separator="/"),
    ]

    masked_lm: Rules = [
        dense(f"{PREDICTIONS}/transform/dense", "lm.dense"),
        norm(f"{PREDICTIONS}/transform/LayerNorm", "lm.norm"),
        move(f"{PREDICTIONS}/output_bias", "lm.bias"),
    ]
    offered = [heads.Head(heads.MASKED_LM, masked_lm)] if checkpoint.has(f"{PREDICTIONS}/*") else []
    head = heads.choose(draft, offered)
    pooler = within(tower, "pooler/dense/*")
    others = {pooler: "pooler", "cls/seq_relationship/*": "sentence pair head"}
    if head.kind is heads.NO_HEAD:
        others[f"{PREDICTIONS}/*"] = "language model head"
    if checkpoint.has(pooler):
        draft.warnings.append(
            "The pooler is left out, as transformers' RoFormer has none. Sentence embeddings "
            "that come from it, as RoFormer-Sim's do, cannot be had from this model."
        )
    encoder = Encoder(tower, words, rules)
    return assemble(checkpoint, config, MODEL, encoder, head, heads.unused(others))


def _refuse_other_models(checkpoint: Tf1Checkpoint, config: Config) -> None:
    """bert4keras saves these under the same names."""
    only = "only the first RoFormer's encoders convert"
    for key, what in _WITHOUT_CLASS.items():
        if name := next((name for name, value in config.stated(key) if value), None):
            raise SourceError(f"{name} sets {key}: transformers has no class for {what}", hint=only)
    if not checkpoint.has("*/gamma"):
        raise SourceError("transformers has no class for RoFormerV2's weightless norms", hint=only)
    if "roformer-gpt" in checkpoint.path.parent.name:
        raise SourceError("by its folder's name this is RoFormer-GPT, a decoder", hint=only)


def _embeddings(checkpoint: Tf1Checkpoint, config: Config) -> Rules:
    types = "embeddings/token_type_embeddings"
    rows, width = checkpoint.shape(within(checkpoint.tower, WORDS), rank=2)
    count, _ = checkpoint.shape(within(checkpoint.tower, types), rank=2)
    config.from_shapes(vocab_size=rows, embedding_size=width, type_vocab_size=count)
    config.draft.settings.record("architecture", pad_token_id=0)
    config.optional("hidden_dropout_prob", "attention_probs_dropout_prob", "initializer_range")
    widening = dense("encoder/embedding_hidden_mapping_in", "widening")
    return [
        move(WORDS, "words.weight"),
        move(types, "types.weight"),
        norm("embeddings/LayerNorm", "embedding_norm"),
        widening if width != config[bert.WIDTH] else [],
    ]


def _rotation(checkpoint: Tf1Checkpoint, config: Config) -> Rules:
    """The original takes any length, and transformers as many tokens as its table has rows."""
    draft, stated = config.draft, dict(config.stated(bert.LENGTH))
    length = next(iter(stated.values()), USUAL_LENGTH)
    draft.settings.record("checkpoint" if stated else "assumed", **{bert.LENGTH: length})
    length, size = config[bert.LENGTH], config[bert.WIDTH] // max(config[HEADS], 1)
    if type(length) is not int or length < 1:
        raise SourceError(f"{bert.LENGTH} is {length!r}, but must be a positive whole number")
    doubt = f"that it suits texts of {length} tokens ({bert.LENGTH})"
    is_own = bert.LENGTH not in draft.recipe.set and any(map(config.is_own, stated))
    if not is_own:
        draft.hint(bert.LENGTH, length, doubt)
    doubt = (
        "that positions are rotary and attention looks both ways: NEZHA and RoFormer-GPT "
        "have the same variables"
    )
    draft.hint("model_type", "roformer", doubt)
    dtype = checkpoint.tensors[within(checkpoint.tower, WORDS)].dtype
    table = Tensor((length, size), dtype, partial(_sinusoids, size, dtype))
    return [fill("sinusoids.weight", table, because="the sines and cosines of the rotation")]


def _sinusoids(size: int, dtype: np.dtype[np.generic], start: int, stop: int) -> Array:
    """The angles are float32 as in the original, which moves a late one by as much as 1e-4."""
    exponents = -np.arange(0, size, 2, dtype=np.float32) / np.float32(size)
    rates = (10000.0 ** exponents.astype(np.float64)).astype(np.float32)
    angles = np.outer(np.arange(start, stop, dtype=np.float32), rates)
    return np.hstack([np.sin(angles), np.cos(angles)[:, : size // 2]]).astype(dtype)


def _wordpiece(config: Config, max_length: int) -> tuple[Tokenizer, vocabulary.Described]:
    """A vocabulary of words needs jieba, which no tokenizer.json can hold.

    The original keeps each of jieba's words that it knows, and cuts the others as BERT does. This
    one does the same to the words between spaces.
    """

    def whole(tokens: Sequence[str]) -> list[str]:
        if not any(map(_CHINESE_WORD.fullmatch, tokens)):
            return []
        config.draft.warnings.append(
            "The vocabulary has Chinese words, which the original finds with jieba and this "
            "tokenizer only between spaces. Raw text is cut into characters, unlike in training: "
            'pass `" ".join(jieba.cut(text, HMM=False))`, with the text lower-cased if the '
            "tokenizer does that."
        )
        return [token for token in tokens if len(token) > 1]

    return vocabulary.wordpiece(config, max_length, whole)


MODEL = Tf1Model("RoFormer", bert.ROFORMER, f"{__name__}.reference", _wordpiece)
FAMILY = MODEL.family("roformer", _matches, _plan, refines=("bert",))
