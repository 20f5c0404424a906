"""The result of a comparison, as it is shown, stored and published."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

LONGEST_DETAIL = 300
Verdict = Literal["passed", "failed", "unverified"]


class Check(BaseModel):
    """One thing that was compared. Numeric checks have an error and a tolerance."""

    model_config = ConfigDict(frozen=True)

    name: str
    passed: bool
    detail: str = ""
    error: float | None = None
    tolerance: float | None = None

    @property
    def finding(self) -> str:
        if self.error is None or not self.tolerance:
            return self.detail
        measured = f"largest difference {self.error:.1e}, allowed {self.tolerance:.1e}"
        return f"{measured}; {self.detail}" if self.detail else measured


class Report(BaseModel):
    model_config = ConfigDict(frozen=True)

    reference: str
    device: str
    """Where the converted model ran, and the original too unless this says otherwise."""
    checks: list[Check]
    exceptions: list[str] = []
    """Differences in token ids that were shown to be of a known, harmless kind."""
    warnings: list[str] = []
    """What the comparison showed will hurt a user who does the usual thing."""
    unproved: list[str] = []
    """What it found in the folder, and could neither confirm nor fault."""
    coverage: dict[str, int] = {}
    """How much was compared, as in `embedding rows`."""
    patches: list[str] = []
    """The parts of the original that were reimplemented or changed in order to run it."""
    rounding_drift: float | None = None
    """How far a narrower dtype moves the original's own outputs, relative to their scale."""
    hashes_only: str | None = None
    """Why no output was compared, where a re-check had only the files' hashes to go by."""
    diagnosis: str | None = None
    """Why a comparison may have failed though the files are intact."""
    gpu_failure: str | None = None
    """What failed on a GPU, where this report is that of the repeat on the CPU."""

    @classmethod
    def of_hashes(cls, checks: list[Check], why: str) -> Self:
        return cls(reference="the recorded hashes", device="cpu", checks=checks, hashes_only=why)

    def with_checks(self, more: list[Check]) -> "Report":
        return self.model_copy(update={"checks": self.checks + more})

    @property
    def covered(self) -> str:
        return ", ".join(f"{count:,} {what}" for what, count in self.coverage.items())

    @property
    def first_failure(self) -> Check | None:
        return next((check for check in self.checks if not check.passed), None)

    @property
    def verdict(self) -> Verdict:
        compared_outputs = any(check.error is not None for check in self.checks)
        if self.first_failure or not (compared_outputs or self.hashes_only):
            return "failed"
        return "unverified" if self.hashes_only else "passed"


@contextmanager
def failing_as(name: str, checks: list[Check], folder: Path) -> Iterator[None]:
    """Whatever would stop a user of the folder is a finding, not a crash."""
    try:
        yield
    except BaseException as error:
        # A panic in the Rust of tokenizers is no `Exception`, and its class cannot be imported.
        if not (isinstance(error, Exception) or type(error).__name__ == "PanicException"):
            raise
        checks.append(Check(name=name, passed=False, detail=cause_of(error, folder)))


def cause_of(error: BaseException, *folders: Path) -> str:
    """One line without these paths: the report is published, and a path may hold a user's name."""
    cause = f"{type(error).__name__}: {error}"
    for folder in folders:
        cause = cause.replace(str(folder), ".")
    return " ".join(cause.split())[:LONGEST_DETAIL]
