"""Whether a BigBird attends sparsely, and how far transformers then computes the same.

The original pads every text to its training length, and gives each layer fixed random blocks.
In inference, transformers takes the first block for every random one and the text's last as a
global one, and it attends fully to a short text. The two agree on three blocks, which see each
other whole.
"""

from typing import Any

from hubport.sdk import Origin
from hubport.sdk.tf1 import Dataflow
from hubport.sdk.tf1.config import Config

TYPE, BLOCK, RANDOM = "attention_type", "block_size", "num_random_blocks"
FULL, SPARSE = "original_full", "block_sparse"
ALWAYS_FULL = 512
"""Up to this training length, the original ignores its `attention_type`."""
EXACT_BLOCKS = 3
IN_THE_PAPER = {BLOCK: 64, RANDOM: 3}


def record_attention(config: Config, graph: Dataflow, query: str, *, as_bert: bool) -> None:
    """`query` is a kernel that the graph multiplies by, if it holds a model."""
    draft = config.draft
    origin, trained = _as_trained(config, graph, query)
    if origin == "assumed":
        trained |= {key: value for key, value in draft.recipe.set.items() if key in trained}
    if as_bert:
        draft.notes.append("It is written as BERT: BigBird's class cannot hold the pooler's tanh.")
    else:
        draft.settings.record("assumed", **IN_THE_PAPER)
        draft.settings.record(origin, **trained)
    trained = IN_THE_PAPER | trained
    is_own = any(config.is_own(name) for name, _ in config.stated("max_encoder_length"))
    for key in (TYPE, BLOCK) if trained[TYPE] != FULL else (TYPE,):
        doubt = f"that it was trained with {key} {trained[key]}"
        draft.hint(key, trained[key], doubt, is_needed=not is_own)
    if trained[TYPE] == FULL:
        return
    reach = EXACT_BLOCKS * trained[BLOCK]
    draft.unproved.append(f"any output for a text of over {reach} tokens, as attention is sparse")
    if as_bert or config[TYPE] == FULL:
        instead = "this model attends fully, in memory that grows with the square of the length"
    else:
        instead = (
            "transformers leaves its random blocks out in inference, and after a single short "
            "text it attends fully until `set_attention_type` is called"
        )
    draft.warnings.append(
        f"On texts of over {reach} tokens the outputs are not the original's, which attends "
        f"sparsely: {instead}. On a small model with random weights, hidden states moved by 0.1 "
        "to 0.3 of their scale. Evaluate this one on texts of your own."
    )


def _as_trained(config: Config, graph: Dataflow, query: str) -> tuple[Origin, dict[str, Any]]:
    for file in config.files.values():
        if TYPE in file:
            length = file.get("max_encoder_length", config["max_position_embeddings"])
            is_full = file[TYPE] == FULL or (type(length) is int and length <= ALWAYS_FULL)
            sizes = {BLOCK: file.get(BLOCK), RANDOM: file.get("num_rand_blocks", file.get(RANDOM))}
            sizes = {key: size for key, size in sizes.items() if type(size) is int}
            return "checkpoint", {TYPE: FULL if is_full else SPARSE, **sizes}
    if graph.multiplies_by(query):
        return "graph", _in_graph(graph)
    is_long = config["max_position_embeddings"] > ALWAYS_FULL
    return "assumed", {TYPE: SPARSE if is_long else FULL, **IN_THE_PAPER}


def _in_graph(graph: Dataflow) -> dict[str, Any]:
    """Sparse attention lists its random blocks by (head, inner block, choice).

    It reshapes its queries to (batch, heads, blocks, block size, head size).
    """
    values = (node.value for node in graph.graph.nodes.values())
    integers = [value for value in values if value is not None and value.dtype.kind == "i"]
    for heads, inner, choices in (each.shape for each in integers if each.ndim == 3):
        for shape in (each.tolist() for each in integers if each.shape == (5,)):
            if shape[1:3] == [heads, inner + 2]:
                return {TYPE: SPARSE, BLOCK: shape[3], RANDOM: choices}
    return {TYPE: FULL}
