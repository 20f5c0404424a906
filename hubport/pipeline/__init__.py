"""The steps in order: pull, read, plan, write, verify, card, push."""

from typing import TYPE_CHECKING

from hubport.lazy import importing_from

if TYPE_CHECKING:
    from hubport.pipeline.bundles import load_metadata, load_model, save_model
    from hubport.pipeline.converting import convert, convert_in_place, inspect
    from hubport.pipeline.proving import ParityError
    from hubport.pipeline.publishing import Publication, publish
    from hubport.pipeline.verifying import Verification, verify

__all__ = [
    "ParityError",
    "Publication",
    "Verification",
    "convert",
    "convert_in_place",
    "inspect",
    "load_metadata",
    "load_model",
    "publish",
    "save_model",
    "verify",
]

_LAZY_MODULES = ("converting", "proving", "verifying", "bundles", "publishing")

if not TYPE_CHECKING:  # so that `hashes` can start before the rest is imported
    __getattr__ = importing_from(__name__, _LAZY_MODULES, __all__)
