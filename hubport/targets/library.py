"""How a folder for one library is written, compared and described."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, cast

from hubport.manifest import Summary
from hubport.mapping.settings import Settings
from hubport.parity.report import Check, Report
from hubport.parity.target import LibraryName, Target
from hubport.progress import SILENT, Progress
from hubport.recipe import Recipe
from hubport.reference.workers.recording import Recording
from hubport.version import __version__

if TYPE_CHECKING:
    from hubport.reference.workers.devices import Device

Compare = Callable[[Path, Target, Callable[[], Recording], "Device"], Report]
"""Compares a folder with the original's recording, which it waits for as late as it can."""
AddFormat = Callable[
    [Path, Target, Recipe, Recording | None, Progress], tuple[dict[str, str], list[Check]]
]
"""Writes the folder's weights in another format. Returns the new files' hashes and their checks."""


@dataclass(frozen=True, kw_only=True)
class Library:
    name: LibraryName
    package: str
    """Its folder in targets/, which has a comparison.py and a usage.md.jinja."""
    flags: tuple[str, ...] = ()
    """The flags that apply to no other library."""

    architecture: Callable[[Target, Settings], str] = lambda _, config: config["architectures"][0]
    reads_shards: bool = False
    allows_nonfinite_weights: bool = False
    has_dtype_in_config: bool = True
    other_formats: Mapping[str, AddFormat] = field(default_factory=dict)
    """By their names for `--also`."""

    needs_same_device: bool = False
    """Whether the original and the converted model must run on the same device."""
    leaves_evidence: bool = True
    tools: tuple[str, ...] = ("tokenizers", "torch", "transformers")
    """The packages whose versions a verdict depends on."""

    card_tags: tuple[str, ...] = ()
    method: Callable[[Summary, Report], str]
    """How the models were compared, in words that follow "Compared with the original"."""

    texts_at_once: int = 0
    """How many of the user's own texts go through the original together, if it takes any."""
    has_blocks: bool = False
    """Whether `parity.blocks` can follow an input through its models."""

    def comparison(
        self, recipe: Recipe, progress: Progress = SILENT, only: str | None = None
    ) -> Compare:
        """`only` names the one stage to run. Imported late, because torch takes seconds."""
        module = import_module(f"hubport.targets.{self.package}.comparison")
        return cast(Compare, module.comparison_for(recipe, progress=progress, only=only))

    def tool_versions(self, *, verified: bool) -> dict[str, str]:
        used = sorted(self.tools) if verified else ["tokenizers"]
        return {"hubport": __version__} | {name: version(name) for name in used}
