"""BigBird: BERT's layers under nearly the same names, with sparse attention on long texts.

transformers' BigBird classifier has GELU where the original has its pooler's tanh. So a classifier
becomes BERT's, which is the same model with full attention.
"""

from dataclasses import replace

from hubport.families.tf1.bigbird.attention import record_attention
from hubport.families.tf1.bigbird.tokenizer import pieces
from hubport.sdk import Conversion, Draft, SourceError, Tensor
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Move, Rule, Rules, blockwise, constant, fill, flatten, move, repeat
from hubport.sdk.tf1 import Tf1Checkpoint, heads, layers, within
from hubport.sdk.tf1.config import LAYERS, Config
from hubport.sdk.tf1.heads import Head
from hubport.sdk.tf1.layers import WORDS, dense, norm
from hubport.sdk.tf1.linear_head import LinearHead
from hubport.sdk.tf1.model import Encoder, Tf1Model, assemble, require_one_part

MODEL = Tf1Model("BigBird", bert.BIG_BIRD, f"{__name__}.reference", pieces)
AS_BERT = replace(MODEL, architecture=bert.BERT)

PREDICTIONS, SENTENCES = "cls/predictions", "cls/seq_relationship"
RESCALE = "rescale_embeddings"


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    """BERT, but for the scope of the embeddings' norm."""
    names = (WORDS, "encoder/layer_*/attention/self/*", "encoder/LayerNorm/*", "embeddings/Layer*")
    *needed, as_in_bert = (checkpoint.has(within(checkpoint.tower, name)) for name in names)
    return all(needed) and not as_in_bert


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    _refuse_other_models(checkpoint)
    require_one_part(checkpoint)
    tower = checkpoint.tower
    classifier = within(tower, "classifier")
    files = ("pretrain.config", "classifier.config")
    config = Config.read(draft, also=files[::-1] if checkpoint.has(f"{classifier}/*") else files)
    head = heads.choose(draft, _heads(checkpoint, draft, classifier))
    model = AS_BERT if head.kind is heads.CLASSIFIER else MODEL

    words, layer = within(tower, WORDS), within(tower, "encoder/layer_")
    inner_bias, gain = f"{layer}0/intermediate/dense/bias", f"{layer}0/output/LayerNorm/gamma"
    query = f"{layer}0/attention/self/query/kernel"
    config.from_shapes(
        hidden_size=checkpoint.shape(words, rank=2)[1],
        intermediate_size=checkpoint.shape(inner_bias, rank=1)[0],
        num_hidden_layers=checkpoint.count(layer),
    )
    layers.record_head_count(checkpoint, config, query)
    layers.record_functions(checkpoint, config, inner_bias, gain, usual_gelu="gelu_new")
    each_layer = _layer(checkpoint, config, model)
    rules: Rules = [
        _embeddings(checkpoint, config, model),
        repeat(config[LAYERS], layer + "{n}", "layer.{n}", each_layer, separator="/"),
        dense(within(tower, "pooler/dense"), "pooler"),
    ]
    record_attention(config, checkpoint.graph, query, as_bert=model is AS_BERT)

    others = {f"{SENTENCES}/*": "sentence pair head", f"{classifier}/*": "fine-tuned head"}
    if head.kind not in (heads.PRETRAINING, heads.MASKED_LM):
        others |= dict.fromkeys((f"{PREDICTIONS}/*", "transform/*"), "language model head")
    encoder = Encoder(tower, words, rules)
    return assemble(checkpoint, config, model, encoder, head, heads.unused(others))


def _refuse_other_models(checkpoint: Tf1Checkpoint) -> None:
    if checkpoint.has("*/attention/encdec*"):
        raise SourceError(
            "this is a BigBird summariser, such as BigBird-Pegasus, which hubport does not convert",
            hint="only BigBird's encoders convert; Google's summarisers are on the Hub already",
        )
    if checkpoint.has("*/attention/self/LayerNorm/*"):
        raise SourceError(
            "this BigBird has norm_type prenorm, which transformers' BigBird does not compute",
            hint="only a model trained with norm_type postnorm converts",
        )


def _heads(checkpoint: Tf1Checkpoint, draft: Draft, classifier: str) -> list[Head]:
    offered = []
    if checkpoint.has(weight := f"{classifier}/kernel"):
        _, labels = checkpoint.shape(weight, rank=2)
        linear = LinearHead.in_graph(checkpoint.graph, draft, weight, f"{classifier}/bias", labels)
        head = linear.labelled(heads.CLASSIFIER, dense(classifier, "logits"))
        offered.append(replace(head, scope=checkpoint.top + weight))
        doubt = f"that {weight} reads the pooler, as in BigBird's own script"
        if linear.reading:
            offered = linear.narrow(offered, pooling="pooler")
        elif draft.recipe.task in (None, head.kind.task):
            draft.hint("task", head.kind.task, doubt)
    if checkpoint.has(f"{PREDICTIONS}/*"):
        masked_lm: Rules = [_transform(checkpoint), move(f"{PREDICTIONS}/output_bias", "lm.bias")]
        if checkpoint.has(f"{SENTENCES}/*"):
            sentences = heads.output_layer(f"{SENTENCES}/", "sentences")
            offered.append(Head(heads.PRETRAINING, [masked_lm, sentences]))
        offered.append(Head(heads.MASKED_LM, masked_lm))
    return offered


def _transform(checkpoint: Tf1Checkpoint) -> Rules:
    """The releases have BERT's names. The published code puts both layers in one top scope."""
    if checkpoint.has("transform/*"):
        return [dense("transform", "lm.dense"), norm("transform", "lm.norm")]
    scope = f"{PREDICTIONS}/transform"
    return [dense(f"{scope}/dense", "lm.dense"), norm(f"{scope}/LayerNorm", "lm.norm")]


def _embeddings(checkpoint: Tf1Checkpoint, config: Config, model: Tf1Model) -> Rules:
    draft, words = config.draft, None
    stated = dict([*config.stated("rescale_embedding"), *config.stated(RESCALE)])
    is_scaled = bool(next(iter(stated.values()), False))
    if model is MODEL or RESCALE in draft.recipe.set:
        draft.settings.record("checkpoint" if stated else "assumed", **{RESCALE: is_scaled})
        is_scaled = config[RESCALE]
    if is_scaled and model is AS_BERT:
        words = move("word_embeddings", "words.weight", _scaled)
        draft.notes.append("The word embeddings are stored times the root of their width.")
        if draft.recipe.verify and draft.recipe.dtype not in (None, "float32"):
            draft.refusals.add(
                "the word embeddings are a product, which the original cannot round alike",
                hint="leave --dtype out, or pass --no-verify",
            )
    doubt = f"whether the word embeddings are scaled ({RESCALE}={str(is_scaled).lower()})"
    draft.hint(RESCALE, is_scaled, doubt, is_needed=not any(map(config.is_own, stated)))
    tables = layers.embeddings(checkpoint, config, checkpoint.tower, words=words)
    return [
        norm(within(checkpoint.tower, "encoder/LayerNorm"), "embedding_norm"),
        [rule for rule in tables if not _fills(rule, "embedding_norm.")],
    ]


def _scaled(table: Tensor) -> Tensor:
    return blockwise(table, lambda rows: rows * table.shape[1] ** 0.5, table.dtype)


def _layer(checkpoint: Tf1Checkpoint, config: Config, model: Tf1Model) -> Rules:
    """`use_bias` also governs attention's output, whose bias transformers always has."""
    has_biases = checkpoint.has("*/attention/self/query/bias")
    if model is MODEL:
        config.from_shapes(use_bias=has_biases)
    if has_biases:
        return layers.LAYER
    projections = ("query.bias", "key.bias", "value.bias")
    absent = (*projections, "attention_output.bias")
    dtype = checkpoint.tensors[within(checkpoint.tower, WORDS)].dtype
    zeros = constant((config[bert.WIDTH],), dtype)
    filled = [role for role in absent if model is AS_BERT or role not in projections]
    return [
        [rule for rule in flatten(layers.LAYER) if not _fills(rule, absent)],
        [fill(role, zeros, because="zeros: use_bias is off") for role in filled],
    ]


def _fills(rule: Rule, roles: str | tuple[str, ...]) -> bool:
    return isinstance(rule, Move) and rule.target.startswith(roles)


FAMILY = replace(
    MODEL.family("bigbird", _matches, _plan, refines=("bert",)),
    becomes="BigBird; a classifier becomes Bert",
)
