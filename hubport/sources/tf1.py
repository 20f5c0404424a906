"""A checkpoint's variables under the names that the published code gives them.

Forks put the model in a scope of their own, rename its layer norms and bring other optimizers.
That ends here, so that a family knows one spelling.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tf_bundle import Bundle
from hubport.mapping.edits import Edited
from hubport.mapping.rules import drop
from hubport.search.trace import Operation
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.dataflow import Dataflow
from hubport.sources.tf1_slots import optimizer_state
from hubport.sources.tf1_trace import operations_of
from hubport.sources.tf_files import include_saved_model, read_graph

GENERATOR = "generator"
NAMES_SHOWN = 4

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
    drop("*/ExponentialMovingAverage", because="moving average, which --weights ema takes"),
    *(drop(scope + name, because="training counter") for name in _COUNTERS for scope in ("", "*/")),
)

_EMBEDDING = re.compile(r"(?:(.+)/)?(?:embeddings/word_embeddings|wte|word_embedding/lookup_table)")
_NORM = re.compile(r"(.+)/layer_?norm(?:alization)?(?:_(\d+))?/(gamma|beta)", re.IGNORECASE)
_DECORATION = re.compile(r"(?<=_embeddings)/(embeddings|weights?)(:0)?$|:0$")


@dataclass(frozen=True)
class Tf1Checkpoint(Checkpoint):
    """Its `path` is the prefix of its files, and its tensors go by their usual names."""

    framework = "tf1"
    honours = ("weights", "average")

    stored: Mapping[str, str]
    """Each variable's name in the file, by its usual name."""
    usual: Mapping[str, str]
    """Each variable's usual name, by its name as it was saved or as an edit left it."""
    partitioned: Mapping[str, int]
    """The number of parts of each variable that is stored in several, by its name in the file."""
    top: str
    """The custom scope that the usual names lack, with its slash."""
    tower: str
    """The scope of the encoder that owns the word embeddings, such as `bert`. It may be empty."""
    other_models: Collection[str]
    """The usual names of the variables of whole models that `--part` passed over."""
    slots: Collection[str]
    """The usual names of an optimizer's variables that `TRAINING_STATE` does not know."""
    part: str | None
    """What is left of `--part` for the family to choose by."""
    meta: Path | None
    """The file with its graph: a .meta file, or that of a SavedModel."""
    graph: Dataflow
    notes: Sequence[str]
    """How the names were read, for a family that goes by the usual ones."""

    @classmethod
    def of(cls, bundle: Bundle, draft: Draft) -> "Tf1Checkpoint":
        include_saved_model(draft)
        edited = _edited(bundle, draft)
        respelled = _respelled(edited.tensors)
        scope, others = _choose_model(respelled.values(), draft.recipe.part)
        tower = scope.rpartition("/")[2]
        top = scope.removesuffix(tower)
        named = _by_usual_name({old: new.removeprefix(top) for old, new in respelled.items()})
        stored = {usual: edited.stored[name] for usual, name in named.items()}
        meta, graph = read_graph(bundle.prefix, draft)
        foreign = _scopes_apart(others, scope)
        return cls(
            path=bundle.prefix,
            tensors={usual: edited.tensors[name] for usual, name in named.items()},
            stored=stored,
            usual={name: usual for usual, name in named.items()},
            partitioned=bundle.partitioned,
            top=top,
            tower=tower,
            other_models={usual for usual, name in named.items() if name.startswith(foreign)},
            slots=_unlisted_slots(bundle, stored),
            part=None if others else draft.recipe.part,
            meta=meta,
            graph=Dataflow(graph, stored),
            notes=list(_notes_on(bundle, top, respelled)),
        )

    @cached_property
    def weights(self) -> list[str]:
        """The names that are neither training state nor another model's."""
        others = {*self.other_models, *self.slots}
        return [name for name in self.stored if _is_weight(name) and name not in others]

    def count(self, prefix: str) -> int:
        """How many scopes are numbered after `prefix`. A gap counts, and so shows as missing."""
        numbered = (re.match(rf"{re.escape(prefix)}(\d{{1,4}})/", name) for name in self.weights)
        return max((int(match[1]) + 1 for match in numbered if match), default=0)

    def names_in_file(self, draft: Draft) -> Mapping[str, str]:
        return self.stored

    def operations(self, draft: Draft) -> list[Operation]:
        return operations_of(self.graph.graph, {old: new for new, old in self.stored.items()})

    def how_to_watch(self, draft: Draft) -> str | None:
        return None if self.meta else "put the .meta file of its training beside the checkpoint"

    def unknown(self, names: Sequence[str]) -> SourceError:
        shown = ", ".join(self.weights[:NAMES_SHOWN]) or "none but those of training"
        return SourceError(
            f"{self.path.name} is a TensorFlow checkpoint of an unknown architecture; "
            f"its variables include {shown}",
            hint=f"hubport converts {', '.join(names)}; see `hubport families`",
        )


def within(scope: str, name: str) -> str:
    """The full name of `name` in a TensorFlow `scope`, which may be empty."""
    return f"{scope}/{name}" if scope else name


def _edited(bundle: Bundle, draft: Draft) -> Edited:
    """An edit may also go by the usual names, since refusals show those."""
    respelled, top = _respelled(bundle.tensors if draft.edits else ()), ""
    with suppress(SourceError):  # the edits may leave one model of several
        scope, _ = _choose_model(respelled.values(), draft.recipe.part)
        top = scope.removesuffix(scope.rpartition("/")[2])
    shown = {old: new.removeprefix(top) for old, new in respelled.items()}
    return draft.edit(bundle.tensors, shown, top)


def _notes_on(bundle: Bundle, top: str, respelled: Mapping[str, str]) -> Iterator[str]:
    if unread := [*bundle.strings, *bundle.opaque]:
        yield f"Entries that hold no numbers are left out: {', '.join(unread)}."
    if top:
        yield f"Variables are named here without their top scope, {top}."
    if aliased := [old for old, new in respelled.items() if old != new and _is_weight(old)]:
        yield (
            f"{len(aliased)} variables are read under their usual names, "
            f"such as {aliased[0]} as {respelled[aliased[0]]}."
        )


def _is_weight(name: str) -> bool:
    return not any(rule.matches(name) for rule in TRAINING_STATE)


def _unlisted_slots(bundle: Bundle, stored: Mapping[str, str]) -> set[str]:
    """A slot that was renamed to stand in for its weight is none."""
    state = set(filter(_is_weight, optimizer_state(bundle.tensors)))
    return {
        usual
        for usual, name in stored.items()
        if name in state and usual.rpartition("/")[2] == name.rpartition("/")[2]
    }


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
