"""What the families built on fairseq's transformer layers have in common."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Array, Tensor
from hubport.mapping.rules import drop, module
from hubport.mapping.settings import Origin
from hubport.sources.fairseq import FairseqCheckpoint, Options

LAYER_NORM_EPSILON = 1e-5
LARGEST_OPTION = 1 << 24
FLOAT32 = np.dtype(np.float32)

ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_accurate": "gelu_new",
    "gelu_fast": "gelu_new",
    "linear": "linear",
    "relu": "relu",
    "relu_squared": "relu2",
    "tanh": "tanh",
}

BOOKKEEPING = [
    drop("*.version", because="version marker"),
    drop("*._float_tensor", because="placeholder that only tracks the device"),
]

ENCODER_LAYER = [
    module("self_attn.q_proj", "query"),
    module("self_attn.k_proj", "key"),
    module("self_attn.v_proj", "value"),
    module("self_attn.out_proj", "attention_output"),
    module("self_attn_layer_norm", "attention_norm"),
    module("fc1", "up"),
    module("fc2", "down"),
    module("final_layer_norm", "feed_forward_norm"),
]

FAST_PATH_COPIES = [
    drop(f"{layer}_{parameter}", because="stale copy that fairseq 0.12 saves for its fast path")
    for layer in ("in_proj", "out_proj", "fc1", "fc2")
    for parameter in ("weight", "bias")
]


def record_options(draft: Draft, options: Options, table: Mapping[str, tuple[str, Any]]) -> None:
    """Record each `config key: (fairseq option, its default)`. A default counts as assumed."""
    for key, (option, default) in table.items():
        value = options.get(option, default)
        if isinstance(value, int | float) and 0 <= value < LARGEST_OPTION:
            draft.settings.record(origin_of(options, option), **{key: type(default)(value)})
        else:
            draft.refusals.add(f"{option} is {value!r}, which cannot be right")
            draft.settings.record("assumed", **{key: default})


def count_option(options: Options, option: str, default: int) -> int:
    """The value of an option that must be a positive whole number."""
    value = options.get(option, default)
    if not isinstance(value, int) or not 0 < value < LARGEST_OPTION:
        raise SourceError(f"{option} is {value!r}, which cannot be right")
    return value


def record_heads(draft: Draft, options: Options, option: str, key: str, width_key: str) -> None:
    """Record fairseq's `option` for the number of attention heads as the config's `key`.

    No shape shows it, so it is never guessed. It must divide the setting `width_key`.
    """
    count = options.get(option, draft.settings.get(key))
    if option not in options:
        draft.hint(key, count, "the number of attention heads, which the user gave")
    draft.settings.record("checkpoint", **{key: count})
    count, width = draft.settings[key], draft.settings[width_key]
    if count is None:
        draft.refusals.add(f"the checkpoint does not record {option}", hint=f"--set {key}=N")
    elif not isinstance(count, int) or count < 1 or width % count:
        draft.refusals.add(f"{count!r} attention heads do not divide a width of {width}")


def record_activation(draft: Draft, options: Options, key: str, default: str) -> None:
    """Record the activation under transformers' name for it. `default` is fairseq's name."""
    name = str(options.get("activation_fn", default))
    if name not in ACTIVATIONS:
        draft.refusals.add(f"the activation {name!r} has no counterpart in transformers")
    draft.settings.record(origin_of(options, "activation_fn"), **{key: ACTIVATIONS.get(name, name)})


def refuse_options(draft: Draft, options: Options, inexpressible: Mapping[str, str]) -> None:
    """Refuse each of the `option: what it does` that is switched on."""
    for option, effect in inexpressible.items():
        if options.get(option):
            draft.refusals.add(f"{option} {effect}, which the transformers class cannot express")


def check_layer_count(checkpoint: FairseqCheckpoint, draft: Draft, side: str, held: int) -> None:
    """Refuse options that contradict the `held` layers of `side`, "encoder" or "decoder"."""
    if kept := checkpoint.model.get(f"{side}_layers_to_keep"):
        if len(str(kept).split(",")) != held:
            draft.refusals.add(f"{side}_layers_to_keep is {kept}, but {held} layers are stored")
    elif (stated := checkpoint.model.get(f"{side}_layers", held)) != held:
        draft.refusals.add(f"{side}_layers is {stated}, but the checkpoint holds {held}")


def note_unknown_architecture(
    checkpoint: FairseqCheckpoint,
    draft: Draft,
    known: Collection[str],
    *,
    read_as: str,
    base: str,
    other_way: str = "",
) -> None:
    """Tell the user how to verify a checkpoint whose `arch` is not `known`, and is `read_as` one.

    A fairseq plug-in may have changed anything, and runs only if the user names it. With `--as`,
    the reference builds fairseq's architecture `base` in its place.
    """
    has_own_code = draft.recipe.user_dir or draft.recipe.reference_python
    is_unknown = checkpoint.architecture not in known and not has_own_code
    if draft.recipe.as_family and checkpoint.architecture not in known:
        doubt = (
            f"that the architecture {checkpoint.architecture} computes as fairseq's {base} does, "
            "which the reference built in its place (--as)"
        )
        draft.hint("stock_architecture", base, doubt, is_needed=is_unknown)
    elif is_unknown:
        ways = ", or ".join(filter(None, ["--user-dir, --reference-python or --as", other_way]))
        draft.notes.append(
            f"fairseq does not define this architecture; it is read as {read_as}, by its tensors. "
            f"Verifying it takes {ways}."
        )


def with_stock_architecture(
    checkpoint: FairseqCheckpoint, draft: Draft, stock_names: Mapping[str, str]
) -> FairseqCheckpoint:
    """Where a release's `arch` is known to be another name of one that fairseq defines."""
    if (stock := stock_names.get(checkpoint.architecture)) is None:
        return checkpoint
    doubt = f"that the architecture {checkpoint.architecture} is {stock}, as which it was built"
    draft.hint("stock_architecture", stock, doubt)
    model = {**checkpoint.model, "_name": stock}
    return replace(checkpoint, sections={**checkpoint.sections, "model": model})


def sinusoids(count: int, width: int, padding_row: int) -> Tensor:
    """fairseq's position table: sines then cosines, from angles rounded to float32 as it does."""

    def table() -> Array:
        half = width // 2
        steps = np.arange(half, dtype=FLOAT32) * FLOAT32.type(-math.log(10000) / (half - 1))
        frequencies = np.exp(steps.astype(np.float64)).astype(FLOAT32)
        # In float64, because float32's sine differs in its last bit from one library to the next.
        angles = (np.arange(count, dtype=FLOAT32)[:, None] * frequencies).astype(np.float64)
        values = np.zeros((count, width), FLOAT32)
        values[:, :half], values[:, half : 2 * half] = np.sin(angles), np.cos(angles)
        values[padding_row] = 0
        return values

    return Tensor.computed((count, width), FLOAT32, table)


def origin_of(options: Options, option: str) -> Origin:
    return "checkpoint" if option in options else "assumed"
