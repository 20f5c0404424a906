"""`hubport.json`: what was converted into what, and how that was proved."""

import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from hubport.conversion.draft import PluginRecord
from hubport.conversion.user_dir import UserDirRecord
from hubport.errors import SourceError, UnprovedError
from hubport.hashing import sha256_of as sha256_of  # released under this name too
from hubport.mapping.settings import Origin
from hubport.parity.report import Report, Verdict
from hubport.parity.target import LibraryName
from hubport.recipe import StorageDtype

MANIFEST_NAME = "hubport.json"
CARD_NAME = "README.md"
EVIDENCE_NAME = "hubport-evidence.npz"
PLOT_NAME = "hubport-parity.svg"
FORMAT_VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class ConfigValue(_Record):
    value: JsonValue
    origin: Origin


class TensorGroup(_Record):
    because: str
    count: int
    names: list[str]
    """Names that differ only in a layer number stand once, with `*` for the number."""


class Summary(_Record):
    """What a checkpoint is, what it becomes, and what is dropped or assumed on the way."""

    origin: str
    library: LibraryName
    architecture: str
    auto_class: str
    absent_modules: list[str]
    """Modules that the class builds and the original lacks, such as a pooler."""
    task: str | None
    flags: dict[str, JsonValue]
    """The flags that say which model is meant. A mapping file stands as its content."""
    parameters: int
    stored_dtypes: list[str]
    rounded_to: StorageDtype | None
    """Set where `--dtype` is narrower than the source."""
    has_tokenizer: bool
    config: dict[str, ConfigValue]
    dropped: list[TensorGroup]
    filled: list[TensorGroup]
    unproved: list[str]
    notes: list[str]
    left_out: list[str]
    warnings: list[str] = []
    """What will hurt a user who does the usual thing."""
    fine_tuning: dict[str, JsonValue] = {}
    """What training needs beyond the usual. The card's snippet for it is made from this."""
    plugin: PluginRecord | None = Field(None, exclude_if=lambda plugin: plugin is None)
    user_dir: UserDirRecord | None = Field(None, exclude_if=lambda plugin: plugin is None)

    edits: list[str] = Field([], exclude_if=lambda edits: not edits)
    """Each rename, operation and drop that the user asked for. `flags` has them as data."""

    @property
    def assumed(self) -> dict[str, JsonValue]:
        return self._values_from("assumed")

    @property
    def overridden(self) -> dict[str, JsonValue]:
        return self._values_from("user")

    @property
    def is_ported(self) -> bool:
        """Whether hubport chose the class for a model that transformers did not save."""
        return bool(self._values_from("architecture").keys() & {"model_type", "architectures"})

    @property
    def is_ported_speech(self) -> bool:
        """Such a model comes with a feature extractor, and is compared from waveforms."""
        return self.is_ported and ("conv_dim" in self.config or "Speech" in self.auto_class)

    def _values_from(self, origin: Origin) -> dict[str, JsonValue]:
        return {key: entry.value for key, entry in self.config.items() if entry.origin == origin}


class Pull(_Record):
    location: str
    """Without credentials or query. A Hub revision stands as its commit."""
    sha256: str | None = None
    """Of the file as it was fetched, where one file was."""


def is_failed(folder: Path) -> bool:
    """Whether `--keep-failed` wrote it. Such a record lists no files."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads((folder / MANIFEST_NAME).read_bytes()):
            case {"verdict": "failed", **rest}:
                return "files" not in rest
    return False


class Manifest(_Record):
    format_version: Literal[1] = 1
    verdict: Verdict
    warnings: list[str] = []
    """Those of `model`, repeated where a reader finds them beside the verdict."""
    tools: dict[str, str]
    pulled: Pull | None = None
    """Where the source came from. A local path is never recorded."""
    job_fingerprint: str | None = None
    """Of the source and options in hubport.yaml. While they have it, a release converts nothing."""
    sources: dict[str, str]
    """The SHA-256 of each file that was read, by its name."""
    files: dict[str, str]
    """The SHA-256 of each file that was written, but for this one and the card."""
    kept: list[str] = []
    """Those of `files` that were the repo's own, and were verified as they stood."""
    attachments: dict[str, str] = {}
    """The SHA-256 of the evidence and the plot. Their last digits differ from run to run."""
    extras: dict[str, str] = Field({}, exclude_if=lambda extras: not extras)
    """The SHA-256 of the author's further files, such as a licence. No proof depends on them."""
    model: Summary
    card: dict[str, JsonValue] = {}
    """The card metadata that the user gave."""
    card_template: str | None = None
    card_section: str | None = Field(None, exclude_if=lambda digest: not digest)
    """The SHA-256 of hubport's section of the card, which shows whether the user wrote into it."""
    parity: Report | None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.verdict != (self.parity.verdict if self.parity else "unverified"):
            raise ValueError("the verdict does not follow from the parity report")
        if self.verdict == "failed":
            raise ValueError("a failed conversion is never written")
        for name in map(PurePosixPath, self.hashes | self.extras):
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{name} is outside the folder")
        return self

    @property
    def hashes(self) -> dict[str, str]:
        return self.files | self.attachments

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The manifest of a folder that hubport wrote; None for any other path."""
        path = folder / MANIFEST_NAME
        if not path.is_file():
            return None
        if is_failed(folder):
            raise UnprovedError(
                f"{folder} failed parity, and was kept only to be looked at",
                hint="mend the cause, and convert the original again into another folder",
            )
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and content.get("format_version", 0) > FORMAT_VERSION:
                raise SourceError(f"{path} is from a newer hubport", hint="upgrade hubport")
            return cls.model_validate(content)
        except ValidationError as invalid:
            fault = invalid.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise SourceError(f"{path} is damaged: {place} {fault['msg']}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise SourceError(f"{path} is damaged: {error}") from None

    def write(self, folder: Path) -> None:
        (folder / MANIFEST_NAME).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def changed_files(self, folder: Path) -> list[str]:
        """The files that are gone, or that no longer have their recorded hash."""
        return [
            name
            for name, recorded in self.hashes.items()
            if not (folder / name).is_file() or sha256_of(folder / name) != recorded
        ]
