"""net_config.json becomes config.json. An option that the class lacks is refused by name."""

import re
from typing import Any, NamedTuple

from hubport.sdk import SourceError
from hubport.sdk.tf1 import Tf1Checkpoint, within
from hubport.sdk.tf1.config import Config

FILE, LENGTH = "net_config.json", 512
_ACTIVATIONS = {"gelu": "gelu_new", "relu": "relu", "tanh": "tanh"}
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "ff_activation": tuple(_ACTIVATIONS),
    "rel_attn_type": ("factorized", "rel_shift"),
    "pooling_type": ("mean", "max"),
    "pooling_size": (2,),
    "pool_q_only": (True, False),
    "separate_cls": (True,),  # without, the class gives the first token positions. The original not
}
_DROPOUTS = {
    "dropout": "hidden_dropout",
    "dropatt": "attention_dropout",
    "dropact": "activation_dropout",
}
_DEPTH = re.compile(r"(\d{1,3})(?:x([1-9]\d?))?")


class Depths(NamedTuple):
    """The numbers of the original's layers, in the converted model's order."""

    blocks: list[list[int]]
    decoder: list[int]


def record(checkpoint: Tf1Checkpoint, config: Config, scope: str) -> Depths:
    draft = config.draft
    name = next((name for name, file in config.files.items() if "block_size" in file), None)
    if name is None:
        raise SourceError(
            "nothing records how Funnel's layers are divided into blocks",
            hint=f"put the {FILE} of its training beside the checkpoint",
        )
    stated = config.files[name]
    if not config.is_own(name):
        draft.hint("net_config", dict(stated), f"that {name} is this checkpoint's")
    for key, values in _SUPPORTED.items():
        if stated.get(key) not in values:
            draft.refusals.add(
                f"{name} says {key} is {stated.get(key)!r}, "
                f"and transformers' Funnel has only {' or '.join(map(repr, values))}"
            )
    draft.refusals.raise_if_any()
    _record_sizes(checkpoint, config, scope)
    rates = {ours: stated[key] for key, ours in _DROPOUTS.items() if key in stated}
    draft.settings.record(
        "checkpoint",
        hidden_act=_ACTIVATIONS[stated["ff_activation"]],
        pooling_type=stated["pooling_type"],
        pool_q_only=bool(stated["pool_q_only"]),
        separate_cls=True,
        **{key: float(rate) for key, rate in rates.items() if type(rate) in (int, float)},
    )
    # Both kinds of attention compute the same, and the original takes this one but on a TPU.
    draft.settings.record("architecture", attention_type="relative_shift", layer_norm_eps=1e-8)
    draft.settings.record("assumed", truncate_seq=True)
    drops = "drops" if config["truncate_seq"] else "keeps"
    doubt = f"that pooling {drops} the last position (truncate_seq), which no file records"
    draft.hint("truncate_seq", config["truncate_seq"], doubt)
    return _record_depths(config, name)


def _record_sizes(checkpoint: Tf1Checkpoint, config: Config, scope: str) -> None:
    rows, embedded = checkpoint.shape(within(scope, "input/word_embedding/lookup_table"), rank=2)
    first = within(scope, "encoder/layer_0")
    width, heads, size = checkpoint.shape(f"{first}/rel_attn/q/kernel", rank=3)
    if embedded != width:
        raise SourceError(
            f"d_embed is {embedded} and d_model {width}, "
            "and transformers' Funnel has no projection between them"
        )
    (inner,) = checkpoint.shape(f"{first}/ff/layer_1/bias", rank=1)
    config.from_shapes(vocab_size=rows, d_model=width, n_head=heads, d_head=size, d_inner=inner)


def _record_depths(config: Config, name: str) -> Depths:
    """`3x2` is three layers that each run twice.

    The class cannot repeat a decoder's layers, and gives its decoder the wrong state if the first
    block has repeats. So those layers are copied.
    """
    stated = config.files[name]
    parts = [*str(stated["block_size"]).split("_"), str(stated.get("decoder_size", 0))]
    stacks, repeats, first = [], [], 0
    for index, part in enumerate(parts):
        is_decoder = index == len(parts) - 1
        if not (match := _DEPTH.fullmatch(part)) or not (int(match[1]) or is_decoder):
            raise SourceError(
                f"{name} has {part!r} in block_size or decoder_size, which is no depth"
            )
        size, runs = int(match[1]), int(match[2] or 1)
        copies = runs if index == 0 or is_decoder else 1
        stacks.append([n for n in range(first, first + size) for _ in range(copies)])
        repeats.append(runs // copies)
        first += size
        if copies > 1 and size:
            config.draft.notes.append(
                f"The repeated layers of {part} are copies, which fine-tuning will move apart."
            )
    *blocks, decoder = stacks
    config.draft.settings.record(
        "checkpoint",
        block_sizes=[len(block) for block in blocks],
        block_repeats=repeats[:-1],
        num_decoder_layers=len(decoder),
    )
    return Depths(blocks, decoder)
