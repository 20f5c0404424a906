"""Convert research checkpoints to Hugging Face format, prove that they match, and publish them."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hubport.errors import (
    HubportError,
    NetworkError,
    RuntimeSetupError,
    SourceError,
    UnprovedError,
    UsageError,
    refuse_windows,
)
from hubport.progress import Progress
from hubport.version import __version__

if TYPE_CHECKING:
    from hubport.manifest import Manifest, Summary
    from hubport.parity.report import Check, Report
    from hubport.pipeline.bundles import load_metadata, load_model, save_model
    from hubport.pipeline.converting import convert, convert_in_place, inspect
    from hubport.pipeline.proving import ParityError
    from hubport.pipeline.publishing import Publication, publish
    from hubport.pipeline.scanning import Stranded, scan
    from hubport.pipeline.verifying import Verification, verify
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
    "Stranded",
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
    "scan",
    "verify",
]

# Searched in this order, so the cheapest to import come first.
_LAZY_MODULES = ("recipe", "parity.report", "manifest", "project")
_LAZY_STEPS = ("converting", "bundles", "publishing", "verifying", "scanning")

if not TYPE_CHECKING:  # so that `hubport --help` does not wait for numpy and pydantic

    def __getattr__(name: str) -> object:
        if name in __all__:
            refuse_windows()
            for each in (*_LAZY_MODULES, *(f"pipeline.{step}" for step in _LAZY_STEPS)):
                if name in (found := vars(import_module(f"hubport.{each}"))):
                    return found[name]
        if name.isidentifier() and not name.startswith("_") and find_spec(f"hubport.{name}"):
            return import_module(f"hubport.{name}")
        raise AttributeError(f"module 'hubport' has no attribute {name!r}")
