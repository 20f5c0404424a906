"""The ids of a checkpoint's files on the Hub. Unlike the commit, they outlast a new card."""

import json
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress

from huggingface_hub.errors import RevisionNotFoundError

from hubport.hub.client import ask_hub
from hubport.hub.download import find_original, source_files
from hubport.hub.revision import Revision
from hubport.manifest import MANIFEST_NAME
from hubport.progress import Progress
from hubport.pull.hub import find_on_hub


def blobs_at(location: str, progress: Progress) -> dict[str, str] | None:
    at, names, path = find_on_hub(location, progress)
    return _if_known({posixpath.relpath(name, path or "."): at.blob_id(name) for name in names})


def blobs_of_own(repo: str, *, replace: bool, progress: Progress) -> dict[str, str] | None:
    main, _ = find_original(repo, replace=replace, progress=progress)
    blobs = ask_hub(f"look into {repo}", lambda _: _without_conversions(main), progress)
    return _if_known({name: blobs[name] for name in source_files(blobs)})


def _without_conversions(at: Revision) -> dict[str, str | None]:
    """The authors' files, with any that hubport has overwritten (config.json) as they were."""
    written = set(filter(at.is_from_hubport, at.files))
    blobs = {name: at.blob_id(name) for name in at.files.keys() - written - {MANIFEST_NAME}}
    if written and (commit := _converted_from(at)):
        with suppress(RevisionNotFoundError):  # the history was squashed
            before = _without_conversions(Revision.fetch(at.api, at.repo, commit))
            blobs |= {name: before[name] for name in written & before.keys()}
    return blobs


def _converted_from(at: Revision) -> str | None:
    """The earlier commit of the same repo that its hubport.json names as the source."""
    pulled = json.loads(at.read(MANIFEST_NAME)).get("pulled") or {}
    found = re.fullmatch(rf"hf://{re.escape(at.repo)}@([0-9a-f]{{40}})", pulled.get("location", ""))
    return found[1] if found else None


def _if_known(blobs: Mapping[str, str | None]) -> dict[str, str] | None:
    known = {name: blob for name, blob in blobs.items() if blob}
    return known if len(known) == len(blobs) else None
