"""brightmart's ALBERT: BERT's code with one shared layer, and a word table in two factors.

It widens the words before it adds positions and types, and transformers' ALBERT after. So the
product of the factors becomes the table, at the full width. That is exact in the LM head too.
"""

import numpy as np

from hubport.sdk import Array, Conversion, Draft, SourceError, Tensor
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Move, Rules, identity
from hubport.sdk.tf1 import Tf1Checkpoint, layers, within
from hubport.sdk.tf1.bert_heads import assemble_with_head
from hubport.sdk.tf1.config import LAYERS, Config
from hubport.sdk.tf1.layers import WORDS, scoped
from hubport.sdk.tf1.model import Encoder, Tf1Model

MODEL = Tf1Model("ALBERT in brightmart's layout", bert.ALBERT, f"{__name__}.reference")

WIDENING, LAYER = f"{WORDS}_2", "encoder/layer_"
QUERY = "attention/self/query"
NORM_ORDER, NORM_AFTER = "ln_type", "postln"


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    return checkpoint.has(within(checkpoint.tower, WIDENING))


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    config, tower = Config.read(draft), checkpoint.tower
    words, widening = within(tower, WORDS), within(tower, WIDENING)
    scopes = _record_layers(checkpoint, config)
    _require_norms_after(checkpoint, config, scopes[0])
    narrow, width = checkpoint.shape(widening, rank=2)
    config.from_shapes(embedding_size=narrow, hidden_size=width)
    draft.settings.record("architecture", embedding_size=width)
    layers.record_head_count(checkpoint, config, f"{scopes[0]}/{QUERY}/bias")
    inner_bias, gain = f"{scopes[0]}/intermediate/dense/bias", f"{scopes[0]}/output/LayerNorm/gamma"
    config.from_shapes(intermediate_size=checkpoint.shape(inner_bias, rank=1)[0])
    layers.record_functions(checkpoint, config, inner_bias, gain, usual_gelu="gelu_new")

    draft.notes.append(f"The word embeddings are the product of {words} and {widening}.")
    if draft.recipe.verify and draft.recipe.dtype not in (None, "float32"):
        draft.refusals.add(
            "the word embeddings are a product, which the original cannot round alike",
            hint="leave --dtype out, or pass --no-verify",
        )
    because = "the identity: the embeddings are widened already"
    product = Move(("word_embeddings", "word_embeddings_2"), "words.weight", _product)
    encoder: Rules = [
        layers.embeddings(checkpoint, config, tower, words=product),
        identity("widening", width, checkpoint.tensors[widening].dtype, because=because),
        [scoped(scope, f"group.{n}.layer.0", layers.LAYER) for n, scope in enumerate(scopes)],
    ]
    return assemble_with_head(checkpoint, config, MODEL, Encoder(tower, words, encoder))


def _record_layers(checkpoint: Tf1Checkpoint, config: Config) -> list[str]:
    """The scope of each layer's weights. Its code can also be told to share none."""
    prefix = within(checkpoint.tower, LAYER)
    if scopes := [f"{prefix}{n}" for n in range(checkpoint.count(prefix))]:
        config.from_shapes(num_hidden_layers=len(scopes))
    else:
        scopes = [f"{prefix}shared"]
        seen = checkpoint.graph.depth([f"{scopes[0]}/{QUERY}/bias"])
        config.count(LAYERS, seen, what="the number of layers")
    config.draft.settings.record("shape", num_hidden_groups=len(scopes), inner_group_num=1)
    return scopes


def _require_norms_after(checkpoint: Tf1Checkpoint, config: Config, layer: str) -> None:
    """The other order has the same names and shapes, so only a file or the graph shows it."""
    query, graph = f"{layer}/{QUERY}/kernel", checkpoint.graph
    stated = dict(config.stated(NORM_ORDER))
    claims = [f"{name} says {NORM_ORDER} is {v}" for name, v in stated.items() if v != NORM_AFTER]
    if f"{layer}/attention/output/LayerNorm/gamma" in graph.variables_before([query], first=True):
        claims.append(f"the graph is that of {NORM_ORDER} preln")
    if claims:
        raise SourceError(
            f"{claims[0]}: each norm comes before its block and none follows the last, "
            "which no class of transformers computes",
            hint=f"only a model trained with {NORM_ORDER} {NORM_AFTER} converts",
        )
    doubt = f"that each norm follows its block ({NORM_ORDER}={NORM_AFTER}), as nothing records it"
    is_recorded = graph.multiplies_by(query) or any(map(config.is_own, stated))
    config.draft.hint(NORM_ORDER, NORM_AFTER, doubt, is_needed=not is_recorded)


def _product(table: Tensor, widening: Tensor) -> Tensor:
    if table.shape[1:] != widening.shape[:1]:
        raise SourceError(f"shape {table.shape} cannot be multiplied by {widening.shape}")

    def rows(start: int, stop: int) -> Array:
        product: Array = table.rows(start, stop) @ widening.read().astype(np.float64)
        return product.astype(table.dtype)

    return Tensor((table.shape[0], widening.shape[1]), table.dtype, rows)


FAMILY = MODEL.family("albert_zh", _matches, _plan, refines=("bert",))
