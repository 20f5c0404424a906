"""What is recorded of an encoder or a decoder of fairseq: states, tables and dropout rates."""

from __future__ import annotations

import re
from typing import Any

from .. import devices, text_batches
from ..digests import Digest, checksum
from ..recording import Output, as_array

LOGIT_POSITIONS = 32
SINUSOIDS_PROBED = 1024
_IN_A_LAYER = re.compile(r"(?<!classification_heads)\.\d+\.")


def hidden_states(inner: list[Any], last: Any, mask: Any, prefix: str = "") -> dict[str, Output]:
    """fairseq's `inner` states are (time, batch, width), and `last` is (batch, time, width).

    `last` replaces the last of them: transformers counts that state after a stack's closing norm.
    """
    states = [*(state.transpose(0, 1) for state in inner[:-1]), last]
    return {f"{prefix}hidden_states.{n}": Output.of(state, mask) for n, state in enumerate(states)}


def word_tables(tables: dict[str, Any], unknown: int) -> dict[str, Digest]:
    """`tables` are modules by their names for the report. Tied ones count once, as the first."""
    digests, seen = {}, set()
    for name, module in tables.items():
        if id(module.weight) not in seen:
            seen.add(id(module.weight))
            digests[name] = Digest.of(as_array(module.weight), unknown)
    return digests


def position_tables(stacks: dict[str, Any], *, stores_sinusoids: bool) -> dict[str, Digest]:
    """The rows that each stack can look up. Sinusoids are one table, at its greatest length."""
    digests, sinusoids = {}, []
    for name, stack in stacks.items():
        positions = stack.embed_positions
        if positions is None:
            continue
        first = positions.padding_idx + 1
        rows = slice(first, first + max_length(stack))
        if hasattr(positions, "weight"):
            digests[f"{name} positions"] = Digest.of(as_array(positions.weight[rows]))
        elif stores_sinusoids:
            sinusoids.append(positions.weights[rows])
    if sinusoids:
        digests["sinusoids"] = Digest.of(as_array(max(sinusoids, key=len)))
    return digests


def max_length(stack: Any) -> int:
    """Unlike `max_positions()`, this is not capped for sinusoids."""
    is_encoder = hasattr(stack, "max_source_positions")
    return int(stack.max_source_positions if is_encoder else stack.max_target_positions)


def probed_length(stack: Any) -> int:
    """Every row of a learned table is tried. Sinusoids may go on without end."""
    length = int(stack.max_positions())
    return length if hasattr(stack.embed_positions, "weight") else min(length, SINUSOIDS_PROBED)


def layer_checksums(model: Any) -> dict[str, int]:
    """Layers are the numbered modules, whatever a plug-in calls their list."""
    tensors = model.named_parameters()
    return {name: checksum(as_array(each)) for name, each in tensors if _IN_A_LAYER.search(name)}


def sampled_logits(decoder: Any, features: Any, mask: Any) -> Output:
    """At some of the positions only: the vocabulary's projection dwarfs all else."""
    sample = text_batches.sample_of(mask, LOGIT_POSITIONS)
    logits = decoder.output_layer(features[devices.tensor(sample, decoder)])
    return Output.sampled(logits, sample, mask)


def untied(decoder: Any) -> dict[str, bool]:
    """A class may store copies of tables that fairseq ties. It may never tie two that differ."""
    is_tied = decoder.output_projection.weight is decoder.embed_tokens.weight
    return {} if is_tied else {"tie_word_embeddings": False}


def dropouts(decoder: Any) -> dict[str, float]:
    """From the modules, since old checkpoints have other names for the options."""
    layer = decoder.layers[0]
    return {
        "dropout": decoder.dropout_module.p,
        "attention_dropout": layer.self_attn.dropout_module.p,
        "activation_dropout": layer.activation_dropout_module.p,
    }
