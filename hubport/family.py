"""A family: the checkpoints that one mapping converts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from hubport.conversion.draft import Conversion, Draft
from hubport.search.layout import Layout
from hubport.sources.checkpoint import Checkpoint

Kind = TypeVar("Kind", bound=Checkpoint)


@dataclass(frozen=True)
class Screen:
    files: tuple[str, ...]
    """The names of which a repo with such a checkpoint has one."""
    refusal: Callable[[str], str | None]
    """Why a model of this `model_type` does not convert, if it does not."""


@dataclass(frozen=True, kw_only=True)
class Family(Generic[Kind]):
    """A family's module has one of these as `FAMILY`. A variant is a `replace` of another."""

    name: str
    """Unique within its framework, such as `roberta`."""
    reads: type[Kind]
    """The kind of checkpoint that it is offered, such as `FairseqCheckpoint`."""
    matches: Callable[[Kind], bool]
    """Whether a checkpoint is meant to be of this family. Faults in it are for `plan` to name."""
    plan: Callable[[Kind, Draft], Conversion]
    """Records the config in the draft, and ends in `Draft.finish` with the rules."""
    refines: tuple[str, ...] = ()
    """The families that also match its checkpoints and lose to it. Any other tie is refused."""
    is_fallback: bool = False
    """Whether it loses to every other family that matches, with no need of their `refines`."""
    switches: Mapping[str, str] = field(default_factory=dict)
    """The keys of `--set` that steer the conversion and are no config values, with their effect."""
    layout: Layout = field(default_factory=dict)
    """Its usual names by their place in a transformer, by which `--as` finds its tensors."""

    screen: Screen | None = None
    """How `hubport scan` tells from a repo's listing and config.json whether it converts."""
    takes: str
    """This and the next two are its row in `hubport families`."""
    becomes: str
    reference: str
    page: str = ""
    """The page of hubport's docs that says more."""

    @property
    def framework(self) -> str:
        return self.reads.framework
