"""The steps in order: pull, read, plan, write, verify, card, push."""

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
