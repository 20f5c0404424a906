"""Fairseq checkpoints: `checkpoint` absorbs version drift, and each family has a file."""

from typing import TYPE_CHECKING, Any, TypeGuard

from hubport.lazy import importing_from

if TYPE_CHECKING:
    from hubport.origins.fairseq.families import plan

__all__ = ["detect", "plan"]

if not TYPE_CHECKING:  # every torch file is offered to `detect`, also those of other origins
    __getattr__ = importing_from(__name__, ["families"], __all__)


def detect(saved: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(saved, dict) and "model" in saved and ("args" in saved or "cfg" in saved)
