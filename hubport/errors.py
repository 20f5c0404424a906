"""The ways a run can end badly. Each knows its exit status and may carry a hint."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class HubportError(Exception):
    """A failure that is shown to the user as one message, never as a traceback."""

    exit_status: int

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} ({self.hint})" if self.hint else self.message


class UnprovedError(HubportError):
    """The converted model is not proved to match its original."""

    exit_status = 1


class UsageError(HubportError):
    """The command, or the place that it writes to, cannot work as given."""

    exit_status = 2


class SourceError(HubportError):
    """The source is damaged, ambiguous or not convertible."""

    exit_status = 3


class NetworkError(HubportError):
    """The Hub or another server could not be reached, or said no."""

    exit_status = 4


class RuntimeSetupError(HubportError):
    """The original framework could not be installed or run."""

    exit_status = 5


class MissingLibraryError(RuntimeSetupError):
    """hubport was installed without a library that this run needs, as it may be for pushing."""

    def __init__(self, library: str) -> None:
        super().__init__(
            f"this run needs {library}, which is not installed",
            hint="install hubport with all its dependencies; "
            "without them it can only publish a folder that is converted already",
        )


def refuse_windows() -> None:
    """Call it before importing a library, so that the user does not meet an obscure error first."""
    if sys.platform == "win32":
        raise UsageError("hubport does not run on Windows; run it in WSL (`wsl --install`)")


class Refusals:
    """Collects every reason not to convert, so that the user learns them all in one run."""

    def __init__(self) -> None:
        self._causes: list[SourceError] = []

    def add(self, cause: str, *, hint: str | None = None) -> None:
        self._causes.append(SourceError(cause, hint=hint))

    def add_inexpressible(
        self, target: str, *traits: tuple[object, str], hint: str | None = None
    ) -> None:
        """Refuse what `target` cannot express: `(whether the checkpoint has it, what it is)`."""
        for is_present, trait in traits:
            if is_present:
                self.add(f"{target} cannot express {trait}", hint=hint)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep a refusal raised in the block for later, and carry on after the block."""
        try:
            yield
        except SourceError as cause:
            self._causes.append(cause)

    def raise_if_any(self) -> None:
        if len(self._causes) == 1:
            raise self._causes[0]
        if self._causes:
            listed = "".join(f"\n  - {cause}" for cause in dict.fromkeys(map(str, self._causes)))
            raise SourceError(f"this checkpoint cannot be converted:{listed}")
