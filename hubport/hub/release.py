"""The files of a converted folder that are to be published."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from hubport.errors import UsageError
from hubport.hub.card_section import prose_blocks, read_metadata
from hubport.manifest import CARD_NAME, MANIFEST_NAME

SMALL_BYTES = 10 << 20
"""The Hub keeps files up to this size in git, where nothing checks them against a SHA-256."""

_CONVERT_AGAIN = "run `hubport convert` again"


@dataclass(frozen=True)
class Identity:
    """The part of hubport.json that tells one model from another."""

    files: dict[str, str]
    """The SHA-256 of each model file, by its path."""
    verdict: str
    kept: tuple[str, ...] = ()
    """Those of `files` that hubport found in the repo, and so never deletes."""
    card: dict[str, Any] = field(default_factory=dict)
    card_template: str | None = None
    """The card's text differs in its last digits from run to run. Its template does not."""
    attachments: dict[str, str] = field(default_factory=dict, compare=False)
    """The evidence and the plot. They differ from run to run, so they are not compared."""
    job_fingerprint: str | None = field(default=None, compare=False)
    extras: dict[str, str] = field(default_factory=dict, compare=False)
    """The author's further files. One that a later publish does not name stays in the repo."""
    task: str | None = field(default=None, compare=False)
    is_task_chosen: bool = field(default=False, compare=False)
    """Whether the user named it with `--task`."""
    examples: tuple[str, ...] = ()
    """The author's own inputs that the card shows."""

    @classmethod
    def parse(cls, manifest: bytes) -> "Identity | None":
        try:
            document = json.loads(manifest)
        except ValueError:
            return None
        match document:
            case {"files": dict(files), "verdict": str(verdict)}:
                kept, model = document.get("kept"), _table(document, "model")
                return cls(
                    files,
                    verdict,
                    tuple(kept) if isinstance(kept, list) else (),
                    _table(document, "card"),
                    document.get("card_template"),
                    _table(document, "attachments"),
                    document.get("job_fingerprint"),
                    _table(document, "extras"),
                    model.get("task"),
                    "task" in _table(model, "flags"),
                    _inputs_of(_table(document, "parity").get("examples")),
                )
        return None


@dataclass(frozen=True)
class Release:
    folder: Path
    identity: Identity
    manifest_sha256: str
    card: str

    @classmethod
    def read(cls, folder: Path) -> "Release":
        try:
            manifest = (folder / MANIFEST_NAME).read_bytes()
            card = (folder / CARD_NAME).read_bytes().decode()
            identity = Identity.parse(manifest)
            if identity is None:
                raise UsageError(f"{folder / MANIFEST_NAME} is damaged", hint=_CONVERT_AGAIN)
            for name, sha256 in (identity.files | identity.attachments | identity.extras).items():
                _check_file(folder, name, sha256)
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"cannot publish {folder}: {error}", hint=_CONVERT_AGAIN) from error
        return cls(folder, identity, hashlib.sha256(manifest).hexdigest(), card)

    @property
    def files(self) -> dict[str, str]:
        return self.identity.files | self.identity.extras

    @property
    def record(self) -> dict[str, str]:
        """The SHA-256 of hubport.json and of its attachments, which are committed together."""
        return self.identity.attachments | {MANIFEST_NAME: self.manifest_sha256}

    @property
    def fingerprint(self) -> str:
        """Equal for two conversions of the same model, whatever their timings and last digits."""
        identity = self.identity
        facts: list[Any] = [
            self.files,
            identity.verdict,
            read_metadata(self.card),
            identity.card_template,
        ]
        facts += [*prose_blocks(self.card).values(), *identity.examples]
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def _table(document: dict[str, Any], key: str) -> dict[str, Any]:
    return table if isinstance(table := document.get(key), dict) else {}


def _inputs_of(examples: object) -> tuple[str, ...]:
    listed = examples if isinstance(examples, list) else []
    return tuple(str(each.get("input")) for each in listed if isinstance(each, dict))


def _check_file(folder: Path, name: str, sha256: str) -> None:
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts or name in (CARD_NAME, MANIFEST_NAME):
        raise UsageError(
            f"{MANIFEST_NAME} lists {name}, which is no model file", hint=_CONVERT_AGAIN
        )
    path = folder / name
    is_small = path.stat().st_size <= SMALL_BYTES
    if is_small and hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        raise UsageError(f"{path} has changed since it was converted", hint=_CONVERT_AGAIN)
