"""Convert research checkpoints to Hugging Face format, prove that they match, and publish them."""

from typing import TYPE_CHECKING

from hubport.errors import (
    HubportError,
    NetworkError,
    RuntimeSetupError,
    SourceError,
    UnprovedError,
    UsageError,
)
from hubport.lazy import importing_from
from hubport.platforms import refuse_windows
from hubport.progress import Progress
from hubport.version import __version__

if TYPE_CHECKING:
    from hubport.manifest import Manifest, Summary
    from hubport.parity.report import Check, Report
    from hubport.pipeline import (
        ParityError,
        Publication,
        Verification,
        convert,
        convert_in_place,
        inspect,
        load_metadata,
        load_model,
        publish,
        save_model,
        verify,
    )
    from hubport.project import Job, Project
    from hubport.recipe import CardOptions, Delivery, Recipe

__all__ = [
    "CardOptions",
    "Check",
    "Delivery",
    "HubportError",
    "Job",
    "Manifest",
    "NetworkError",
    "ParityError",
    "Progress",
    "Project",
    "Publication",
    "Recipe",
    "Report",
    "RuntimeSetupError",
    "SourceError",
    "Summary",
    "UnprovedError",
    "UsageError",
    "Verification",
    "__version__",
    "convert",
    "convert_in_place",
    "inspect",
    "load_metadata",
    "load_model",
    "publish",
    "save_model",
    "verify",
]

_LAZY_MODULES = ("recipe", "parity.report", "manifest", "pipeline", "project")

if not TYPE_CHECKING:  # so that `hubport --help` does not wait for numpy and pydantic
    _import_lazily = importing_from(__name__, _LAZY_MODULES, __all__)

    def __getattr__(name: str) -> object:
        if name in __all__:
            refuse_windows()
        return _import_lazily(name)
