"""The settings that variables do not show, as the original has them.

Each comes from the checkpoint's graph, or else from its config files. Only where both are silent
is the converter asked, and the value is then unproved.
"""

from __future__ import annotations

import json
import math
from functools import partial
from pathlib import Path
from typing import Any, Callable, ClassVar, Iterable, Mapping

from .. import disclosures
from ..tensorflow.google_tokenizers import AlbertPieces, Tokenizer, load_tokenizer
from ..wire import File, TensorFlowRequest
from .variables import Variables, tf

WIDTH, HEADS, LAYERS = "hidden_size", "num_attention_heads", "num_hidden_layers"
ACTIVATION, EPSILON = "hidden_act", "layer_norm_eps"
CASING = "do_lower_case"

_tanh_gelu = partial(tf.nn.gelu, approximate=True)
_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "gelu": lambda x: 0.5 * x * (1 + tf.math.erf(x / math.sqrt(2))),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), _tanh_gelu),
    **dict.fromkeys(("swish", "silu"), tf.nn.silu),
    "relu": tf.nn.relu,
    "tanh": tf.tanh,
    "linear": tf.identity,
}


class Config:
    """The settings of a BERT-like model. A family that stores them otherwise has a subclass."""

    keys: ClassVar[Mapping[str, str]] = {}
    """The family's keys that differ from BERT's."""
    for_training: ClassVar[tuple[str, ...]] = (
        "hidden_dropout_prob",
        "attention_probs_dropout_prob",
        "initializer_range",
    )

    def __init__(self, files: list[dict[str, Any]], width: int) -> None:
        self._files = files
        self._width = width
        self.shown: dict[str, Any] = {}
        """The settings that the graph or the shapes show. They overrule the files."""
        self.implied: dict[str, Any] = {}
        """Further values that the converted config.json must have."""
        self.exported_casing: bool | None = None
        """What a TF Hub module says of itself. It overrules the files."""

    @classmethod
    def of(cls, files: dict[str, dict[str, Any]], width: int, variables: Variables) -> Config:
        """Make the config of a TF1 checkpoint. `files` holds its JSON files by name."""
        return cls(list(files.values()), width)

    def head_count(self) -> int:
        return int(self.value(HEADS, lambda count: _is_count(count) and self._width % count == 0))

    def depth(self) -> int:
        return int(self.value(LAYERS, _is_count))

    def max_length(self) -> int:
        """Of a model that has no table of positions to show it."""
        return int(self.value("max_position_embeddings", _is_count))

    def epsilon(self) -> float:
        return float(self.value(EPSILON, _is_fraction))

    def activation(self) -> Callable[[Any], Any]:
        """A file's "gelu" may mean either form, so the converter may say which, but no more."""
        name = self._own(ACTIVATION, lambda name: isinstance(name, str) and name in _ACTIVATIONS)
        if name is None:
            name = disclosures.hint(self.key(ACTIVATION))
        elif name == "gelu" and ACTIVATION not in self.shown:
            form = disclosures.hint(self.key(ACTIVATION))
            name = form if form.startswith("gelu") else name
        return _ACTIVATIONS[name]

    def value(self, key: str, is_valid: Callable[[Any], bool]) -> Any:
        own = self._own(key, is_valid)
        return disclosures.hint(self.key(key)) if own is None else own

    def key(self, usual: str) -> str:
        return self.keys.get(usual, usual)

    def tokenizer(self, request: TensorFlowRequest) -> Tokenizer | None:
        """The casing is offered as a hint only where no file has it, or the user overrules it."""
        if (described := request["tokenizer"] or disclosures.hint("tokenizer")) is None:
            return None
        claims = (self.exported_casing, *(file.get(CASING) for file in self._files))
        stated = (claim for claim in claims if isinstance(claim, bool))
        lower_case = disclosures.hint(CASING, default=next(stated, None))
        return self._load_tokenizer(described, lower_case)

    def _load_tokenizer(self, files: Any, lower_case: bool) -> Tokenizer:
        return load_tokenizer(files, lower_case)

    def unseen_in_outputs(self, tokenizer: Tokenizer | None) -> dict[str, Any]:
        """What the original says that no output shows, by transformers' keys."""
        values = self._special_ids(tokenizer)
        # Between tiny values, epsilon moves the outputs by less than the tolerance.
        if (epsilon := self._own(EPSILON, _is_fraction)) is not None:
            values[self.key(EPSILON)] = epsilon
        for key in self.for_training:
            stated = [file[key] for file in self._files if type(file.get(key)) in (int, float)]
            if stated:
                values[key] = stated[0]
        return {**values, **self.implied}

    def _own(self, key: str, is_valid: Callable[[Any], bool]) -> Any:
        """The stated value, or None if files disagree. A file of another width is skipped."""
        if key in self.shown:
            return self.shown[key]
        files = (file for file in self._files if file.get(self.key(WIDTH)) in (None, self._width))
        stated = {file[self.key(key)] for file in files if is_valid(file.get(self.key(key)))}
        return stated.pop() if len(stated) == 1 else None

    def _special_ids(self, tokenizer: Tokenizer | None) -> dict[str, Any]:
        if isinstance(tokenizer, AlbertPieces):
            first, last = tokenizer.encode("").ids
            return {"pad_token_id": tokenizer.pad, "bos_token_id": first, "eos_token_id": last}
        return {"pad_token_id": tokenizer.pad if tokenizer else 0}


def read_files(paths: Iterable[File]) -> dict[str, dict[str, Any]]:
    return {Path(path).name: json.loads(Path(path).read_bytes()) for path in paths}


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _is_fraction(value: Any) -> bool:
    return type(value) is float
