"""The result of a comparison, as it is shown, stored and published."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field

LONGEST_DETAIL = 300
TEXTS_SHOWN = 10

Verdict = Literal["passed", "failed", "unverified"]
Aspect = Literal["weights", "config", "tokenizer", "processor", "generation"]
"""The parts of a model that get a verdict of their own."""


def _unless_empty(default: Any) -> Any:
    """A field that is stored only if it holds something."""
    return Field(default, exclude_if=lambda value: not value)


class Check(BaseModel):
    """One thing that was compared. Numeric checks have an error and a tolerance."""

    model_config = ConfigDict(frozen=True)

    name: str
    passed: bool
    detail: str = ""
    error: float | None = None
    tolerance: float | None = None
    aspect: Aspect | None = _unless_empty(None)

    @property
    def finding(self) -> str:
        if self.error is None or not self.tolerance:
            return self.detail
        measured = f"largest difference {self.error:.1e}, allowed {self.tolerance:.1e}"
        return f"{measured}; {self.detail}" if self.detail else measured


class Example(BaseModel):
    """What both sides make of one input, in words."""

    model_config = ConfigDict(frozen=True)

    input: str
    original: str
    converted: str
    agrees: bool = False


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
    causes: list[str] = _unless_empty([])
    """What a search for the reason of a failure found, the gravest first."""
    notes: list[str] = _unless_empty([])
    """What is odd about someone else's port, and harms no output."""
    differing_texts: list[Example] = _unless_empty([])
    """The probes that the tokenizer cuts otherwise than the original, with the tokens."""
    own_inputs: list[Example] = Field([], exclude=True)
    """The results on `--texts`. They are private, and so never stored."""
    examples: list[Example] = _unless_empty([])
    """The same, where the user asked to have them published."""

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
    def verdicts(self) -> dict[Aspect, Verdict]:
        """Of each aspect that was compared."""
        aspects = [each for each in get_args(Aspect) if any(c.aspect == each for c in self.checks)]
        failed = {check.aspect for check in self.checks if not check.passed}
        return {aspect: "failed" if aspect in failed else "passed" for aspect in aspects}

    @property
    def in_words(self) -> str:
        """Of a failure, as in "the weights match; the tokenizer differs on these 6 texts"."""
        verdicts, count = self.verdicts, len(self.differing_texts)
        weights = {"passed": "the weights match", "failed": "the weights differ"}
        clauses = {"weights": weights[verdicts.pop("weights")]} if "weights" in verdicts else {}
        clauses |= {each: f"the {each} differs" for each in verdicts if verdicts[each] == "failed"}
        if count > TEXTS_SHOWN:
            clauses["tokenizer"] += f" on {count} texts, such as these"
        elif count:
            clauses["tokenizer"] += f" on these {count} texts" if count > 1 else " on this text"
        return "; ".join(clauses.values())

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
