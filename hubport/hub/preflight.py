"""Finds out before the long work, and without the model, that a push is sure to fail."""

from hubport.hub.access import Destination, check_access, check_destination
from hubport.progress import Progress
from hubport.recipe import CardOptions


def check_push(
    destination: Destination, card: CardOptions, *, dry_run: bool, progress: Progress
) -> None:
    """Writes nothing. A dry run is spared the checks that need a write token."""
    check_destination(destination)
    if not dry_run:
        with progress.step(f"Checking access to {destination.repo}"):
            check_access(destination, progress)
