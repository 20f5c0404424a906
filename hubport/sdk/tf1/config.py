"""Config values from shapes and the graph, checked against every config file that states them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubport.conversion.draft import Draft
from hubport.mapping.settings import Origin
from hubport.sources.tf_files import is_own
from hubport.tokenization.text import read_json

Stated = Mapping[str, Any]
"""What a file says, under transformers' keys."""

HEADS, LAYERS = "num_attention_heads", "num_hidden_layers"
ACTIVATION, EPSILON = "hidden_act", "layer_norm_eps"

_FILES = (("*bert_config*.json", "electra_config*.json"), ("hparams.json",), ("config.json",))
_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh")
_ACTIVATIONS = ("gelu", *_TANH_GELUS, "relu", "tanh", "linear", "silu", "swish")


@dataclass(frozen=True)
class Config:
    """Records settings in `draft`, and refuses a config file that contradicts the checkpoint."""

    draft: Draft
    files: Mapping[str, Stated]
    own_files: list[Path]
    """Those that came with the checkpoint. The reference reads them for itself."""
    other_cause: str
    """Why a file might contradict the checkpoint without being wrong."""

    @classmethod
    def read(
        cls,
        draft: Draft,
        *,
        hparams: Callable[[Stated], Stated] = dict,
        other_cause: str = "the file is another model's: remove it",
        also: tuple[str, ...] = (),
    ) -> "Config":
        """Read the config files. `hparams` translates hparams.json to transformers' keys.

        `also` has globs for a further file, which the family's releases name in their own way.
        """
        found = [path for globs in (*_FILES, also) if (path := draft.companions.find(*globs))]
        files: dict[str, Stated] = {path.name: read_json(draft.depend_on(path)) for path in found}
        if "hparams.json" in files:
            files["hparams.json"] = hparams(files["hparams.json"])
        return cls(draft, files, [path for path in found if is_own(path, draft)], other_cause)

    def __getitem__(self, key: str) -> Any:
        return self.draft.settings[key]

    def stated(self, key: str) -> Iterator[tuple[str, Any]]:
        """Each file that gives `key` a value, and that value."""
        return ((name, file[key]) for name, file in self.files.items() if file.get(key) is not None)

    def is_own(self, name: str) -> bool:
        return any(path.name == name for path in self.own_files)

    def from_shapes(self, **values: Any) -> None:
        """Record values that the shapes of the tensors show."""
        for key, value in values.items():
            self._record("shape", key, value, witness="the tensors")

    def optional(self, *keys: str) -> None:
        """Carry over what matters only to further training, where a file states it."""
        for key in keys:
            values = (value for _, value in self.stated(key) if type(value) in (int, float))
            if (value := next(values, None)) is not None:
                self.draft.settings.record("checkpoint", **{key: float(value)})

    def count(self, key: str, seen: int | None, *, what: str, dividing: int = 0) -> None:
        """Record a number that no shape shows: as `seen` in the graph, or else as a file states it.

        It is never assumed. `what` names it in messages, and it must divide `dividing`.
        """
        self.draft.settings.known.add(key)  # or a value from --set alone passes for a slip
        if not self._settle(key, seen) and key not in self.draft.recipe.set:
            self.draft.refusals.add(
                f"nothing records {what}: there is no usable graph, and no config file states it",
                hint=f"put the config file beside the checkpoint, or pass --set {key}=N",
            )
            self.draft.settings.record("assumed", **{key: 1})
        if type(value := self[key]) is not int or value < 1 or dividing % value:
            fit = f"divide the width, {dividing}" if dividing else "be a positive whole number"
            self.draft.refusals.add(f"{key} is {value!r}, but must {fit}", hint=f"--set {key}=N")
        self._offer(key, seen, what)

    def activation(self, seen: str | None, *, usual: str, key: str = ACTIVATION) -> None:
        """Record the activation: as `seen` in the graph, as a file states it, or the `usual` one.

        A file's "gelu" may mean either form, so without a graph it means the `usual` one.
        """
        if not self._settle(key, seen, vague="gelu"):
            self.draft.settings.record("assumed", **{key: usual})
        if self[key] not in _ACTIVATIONS:
            self.draft.refusals.add(
                f"{key} is {self[key]!r}, which is none of {', '.join(_ACTIVATIONS)}",
                hint=f"--set {key}=NAME",
            )
        is_gelu = self[key] in ("gelu", *_TANH_GELUS)
        is_named = is_gelu and "gelu" in self._own_values(key)
        what = 'the form of the config\'s "gelu"' if is_named else "the activation function"
        self._offer(key, seen, what, vague="gelu")

    def epsilon(self, seen: float | None, *, usual: float, key: str = EPSILON) -> None:
        """Record the norms' epsilon: as `seen` in the graph, as a file states it, or `usual`."""
        if not self._settle(key, seen):
            self.draft.settings.record("assumed", **{key: usual})
        if type(self[key]) is not float:
            self.draft.refusals.add(f"{key} is {self[key]!r}, no fraction", hint=f"--set {key}=X")
        self._offer(key, seen, "the epsilon of the layer norms")

    def _offer(self, key: str, seen: Any, what: str, *, vague: Any = None) -> None:
        """The reference takes the value only where it finds none in the graph or in a file."""
        is_needed = seen is None and all(value == vague for value in self._own_values(key))
        doubt = f"{what} ({key}={self[key]}), which the reference had to be told"
        self.draft.hint(key, self[key], doubt, is_needed=is_needed)

    def _own_values(self, key: str) -> list[Any]:
        return [value for name, value in self.stated(key) if self.is_own(name)]

    def _settle(self, key: str, seen: Any, *, vague: Any = None) -> bool:
        """Record the graph's value, or else a file's. False if neither has one."""
        if seen is not None:
            self._record("graph", key, seen, witness="the graph")
            return True
        for name, value in self.stated(key):
            if value != vague:
                self._record("checkpoint", key, value, witness=name)
                return True
        return False

    def _record(self, origin: Origin, key: str, value: Any, *, witness: str) -> None:
        self.draft.settings.record(origin, **{key: value})
        for name, stated in self.stated(key):
            if key not in self.draft.recipe.set and not _agrees(stated, value):
                shown = stated if type(stated) is type(value) else repr(stated)
                self.draft.refusals.add(
                    f"{name} says {key} is {shown}, but it is {value} according to {witness}",
                    hint=f"--set {key}={value} overrules the file; or {self.other_cause}",
                )


def _agrees(stated: Any, value: Any) -> bool:
    return bool(stated == value or (value in _TANH_GELUS and stated in ("gelu", *_TANH_GELUS)))
