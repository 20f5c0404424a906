"""A checkpoint's variables under the names that the published code gives them.

Forks put the model in a scope of their own, rename its layer norms and bring other optimizers.
That ends here, so that a family knows one spelling.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle
from hubport.mapping.rules import drop
from hubport.origins.conversion import Draft
from hubport.origins.tensorflow.tf1.files import read_graph
from hubport.origins.tensorflow.tf1.graph import Dataflow

GENERATOR = "generator"

_SLOTS = (
    *("adam_[mv]", "lamb_[mv]", "Adam*", "LAMB*", "Momentum", "RMSProp*", "Adagrad*", "Adadelta*"),
    *("[aA]dafactor*", "accum*", "grad_accum*"),
)
_COUNTERS = (
    *("global_step", "global_step_[0-9]", "beta[12]_power", "beta[12]_power_[0-9]"),
    *("good_steps", "bad_steps", "loss_scale", "current_loss_scale", "local_step"),
)
TRAINING_STATE = (
    *(drop(f"*/{slot}", because="optimizer slot") for slot in _SLOTS),
    drop("*/ExponentialMovingAverage", because="running average, kept beside the weight itself"),
    *(drop(scope + name, because="training counter") for name in _COUNTERS for scope in ("", "*/")),
)

_EMBEDDING = re.compile(r"(?:(.+)/)?(?:embeddings/word_embeddings|wte)")
_NORM = re.compile(r"(.+)/layer_?norm(?:alization)?(?:_(\d+))?/(gamma|beta)", re.IGNORECASE)
_DECORATION = re.compile(r"(?<=_embeddings)/(embeddings|weights?)(:0)?$|:0$")


@dataclass(frozen=True)
class Checkpoint:
    bundle: Bundle
    stored: Mapping[str, str]
    """Each variable's name in the file, by its usual name."""
    top: str
    """The custom scope that the usual names lack, with its slash."""
    tower: str
    """The scope of the encoder that owns the word embeddings, such as `bert`. It may be empty."""
    other_models: Collection[str]
    """The usual names of the variables of whole models that `--part` passed over."""
    part: str | None
    """What is left of `--part` for the family to choose by."""
    meta: Path | None
    """The file with its graph: a .meta file, or that of a SavedModel."""
    graph: Dataflow

    @classmethod
    def of(cls, bundle: Bundle, draft: Draft) -> "Checkpoint":
        for path in bundle.files:
            draft.depend_on(path)
        if unread := [*bundle.strings, *bundle.opaque]:
            draft.notes.append(f"Entries that hold no numbers are left out: {', '.join(unread)}.")
        respelled = _respelled(bundle.tensors)
        scope, others = _choose_model(respelled.values(), draft.recipe.part)
        tower = scope.rpartition("/")[2]
        top = scope.removesuffix(tower)
        stored = _by_usual_name({old: new.removeprefix(top) for old, new in respelled.items()})
        if top:
            draft.notes.append(f"Variables are named here without their top scope, {top}.")
        if aliased := [old for old, new in respelled.items() if old != new and _is_weight(old)]:
            draft.notes.append(
                f"{len(aliased)} variables are read under their usual names, "
                f"such as {aliased[0]} as {respelled[aliased[0]]}."
            )
        meta, graph = read_graph(bundle.prefix, draft)
        part = None if others else draft.recipe.part
        foreign = _scopes_apart(others, scope)
        passed_over = {usual for usual, name in stored.items() if name.startswith(foreign)}
        return cls(bundle, stored, top, tower, passed_over, part, meta, Dataflow(graph, stored))

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {usual: self.bundle.tensors[name] for usual, name in self.stored.items()}

    @cached_property
    def weights(self) -> list[str]:
        """The names that are neither training state nor another model's."""
        return [name for name in self.stored if _is_weight(name) and name not in self.other_models]

    def has(self, pattern: str) -> bool:
        return bool(self.matching(pattern))

    def matching(self, pattern: str) -> list[str]:
        return [name for name in self.weights if fnmatchcase(name, pattern)]

    def count(self, prefix: str) -> int:
        """How many scopes are numbered after `prefix`. A gap counts, and so shows as missing."""
        numbered = (re.match(rf"{re.escape(prefix)}(\d{{1,4}})/", name) for name in self.weights)
        return max((int(match[1]) + 1 for match in numbered if match), default=0)

    def shape(self, name: str, *, rank: int) -> tuple[int, ...]:
        if name not in self.tensors:
            nearest = get_close_matches(name, self.weights, n=1)
            near = f" (nearest: {nearest[0]})" if nearest else ""
            raise SourceError(f"missing from the checkpoint: {name}{near}")
        if len(shape := self.tensors[name].shape) != rank or 0 in shape:
            raise SourceError(f"{name} has shape {shape}, where {rank} axes with values belong")
        return shape


def within(scope: str, name: str) -> str:
    return f"{scope}/{name}" if scope else name


def _is_weight(name: str) -> bool:
    return not any(rule.matches(name) for rule in TRAINING_STATE)


def _respelled(names: Collection[str]) -> dict[str, str]:
    """Keras numbers its norms across the whole model, and the published code within each scope."""
    plain = {name: _DECORATION.sub("", name) for name in names}
    norms = {old: match for old, new in plain.items() if (match := _NORM.fullmatch(new))}
    numbers = defaultdict(set)
    for match in norms.values():
        numbers[match[1]].add(int(match[2] or 0))
    for old, match in norms.items():
        place = sorted(numbers[match[1]]).index(int(match[2] or 0))
        plain[old] = f"{match[1]}/LayerNorm{f'_{place}' if place else ''}/{match[3]}"
    return plain


def _by_usual_name(renamed: Mapping[str, str]) -> dict[str, str]:
    """Variables that would share a name keep their own, and the plan refuses the stray one."""
    uses = Counter(renamed.values())
    return {new if uses[new] == 1 else old: old for old, new in renamed.items()}


def _choose_model(names: Collection[str], part: str | None) -> tuple[str, list[str]]:
    """The scope that holds the word embeddings, and any others that hold some too."""
    scopes = [match[1] or "" for name in names if (match := _EMBEDDING.fullmatch(name))]
    # ELECTRA's generator may have embeddings of its own, and is still half of one model.
    scopes = [scope for scope in scopes if scope.rpartition("/")[2] != GENERATOR] or scopes
    if len(scopes) < 2:
        return next(iter(scopes), ""), []
    if part is None or part not in scopes:
        raise SourceError(
            "the checkpoint holds several models", hint=f"choose with --part: {', '.join(scopes)}"
        )
    return part, [scope for scope in scopes if scope != part]


def _scopes_apart(others: Collection[str], chosen: str) -> tuple[str, ...]:
    """Of each other model, the widest scope that the chosen one is not in. Its heads are there."""
    apart: list[str] = []
    for other in others:
        scopes = accumulate(f"{level}/" for level in other.split("/"))
        apart += islice((scope for scope in scopes if not f"{chosen}/".startswith(scope)), 1)
    return tuple(apart)
