"""The description of a pull request or direct commit, with what it changes on main."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from hubport.hub.card_section import read_metadata
from hubport.hub.changes import Changes
from hubport.hub.download import holds_model
from hubport.hub.markdown import render
from hubport.hub.push_plan import Plan
from hubport.hub.release import Release
from hubport.manifest import Manifest

CONFIG = "config.json"


@dataclass(frozen=True)
class KeyChange:
    key: str
    old: str | None
    """As JSON, or None where the key is absent."""
    new: str | None


@dataclass(frozen=True)
class Proposal:
    main: str | None
    """The commit that is compared with."""
    changes: Changes
    config: list[KeyChange]
    metadata: list[KeyChange]
    is_direct: bool
    number: int | None
    """Of the pull request, once it has one."""
    is_update: bool = False

    @classmethod
    def of(cls, release: Release, plan: Plan, *, is_direct: bool, number: int | None) -> Self:
        main, changes = plan.main, plan.against_main
        config, metadata = [], []
        if CONFIG in changes.updated:
            ours = (release.folder / CONFIG).read_bytes()
            config = _key_changes(_json_object(main.read(CONFIG)), _json_object(ours))
        if main.card is not None:
            metadata = _key_changes(read_metadata(main.card), read_metadata(changes.card))
        return cls(
            main.commit, changes, config, metadata, is_direct, number, holds_model(main.files)
        )


def render_description(manifest: Manifest, repo: str, proposal: Proposal | None = None) -> str:
    """Without a `proposal`, it says nothing of what changes in the repo."""
    context = {"manifest": manifest, "model": manifest.model, "parity": manifest.parity}
    return render("description.md.jinja", repo=repo, proposal=proposal, **context) + "\n"


def _key_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[KeyChange]:
    """Values that are replaced or lost come before those that are new."""
    old, new = _flat(before), _flat(after)
    keys = sorted(old | new, key=lambda key: (key not in old, key not in new, key))
    changes = (KeyChange(key, old.get(key), new.get(key)) for key in keys)
    return [change for change in changes if change.old != change.new]


def _flat(document: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in document.items():
        if isinstance(value, dict) and value:
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = json.dumps(value, ensure_ascii=False, default=str)
    return flat


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}
