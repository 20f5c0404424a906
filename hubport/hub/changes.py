"""What one commit must do to turn a revision of a repo into the release."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from hubport.hub.card_section import merge_card, prose_blocks, read_metadata
from hubport.hub.release import Release
from hubport.hub.revision import Revision
from hubport.manifest import CARD_NAME

# If the release has the file on the left, a loader that meets one on the right beside it takes
# that instead, or mixes it in. pytorch_model.bin and the like are harmless: safetensors wins.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
_SHADOWED_BY = {
    "model.safetensors": _WEIGHTS,
    "model.safetensors.index.json": _WEIGHTS,
    "config.json": ("adapter_config.json", "generation_config.json"),
    "tokenizer_config.json": ("tokenizer.json", "added_tokens.json", "special_tokens_map.json"),
    "tokenizer.json": ("tokenizer_config.json", "added_tokens.json", "special_tokens_map.json"),
    "preprocessor_config.json": ("processor_config.json",),
}


@dataclass(frozen=True)
class Changes:
    """Empty, and so false, if the revision has the same model already."""

    added: tuple[str, ...] = ()
    updated: tuple[str, ...] = ()
    stale: tuple[str, ...] = ()
    """Files of an earlier publish that no longer belong."""
    shadowing: tuple[str, ...] = ()
    """Other people's files that would shadow or alter the new ones."""
    card: str = ""
    """The README.md to commit."""

    @property
    def written(self) -> tuple[str, ...]:
        return self.added + self.updated

    @property
    def deleted(self) -> tuple[str, ...]:
        return tuple(sorted(self.stale + self.shadowing))

    def __bool__(self) -> bool:
        return bool(self.written or self.deleted)


def plan_changes(release: Release, base: Revision, *, needs_fingerprint: bool = True) -> Changes:
    """With `needs_fingerprint`, recording the job's is reason enough for a commit."""
    written = base.lacking(release.folder, release.files)
    others = base.files.keys() - {*release.files, *release.record, CARD_NAME}
    extras = base.identity.extras if base.identity else {}
    stale = {name for name in others - extras.keys() if base.is_from_hubport(name)}
    shadowing = find_shadowing(release.files, others - stale)
    card = merge_card(base.card, release.card, _kept_keys(release, base))

    same_card = base.card is not None and all(
        part(base.card) == part(card) for part in (read_metadata, prose_blocks)
    )
    same_model = base.identity == release.identity and not (written or shadowing)
    # Unless the repo records the fingerprint, each later release would convert the model again.
    recorded = base.identity and base.identity.job_fingerprint
    is_recorded = not needs_fingerprint or release.identity.job_fingerprint in (None, recorded)
    if same_model and same_card and is_recorded and base.has_its_attachments():
        return Changes()

    if card != base.card:
        written.append(CARD_NAME)
    written += base.lacking(release.folder, release.record)
    return Changes(
        added=tuple(sorted(name for name in written if name not in base.files)),
        updated=tuple(sorted(name for name in written if name in base.files)),
        stale=tuple(sorted(stale)),
        shadowing=shadowing,
        card=card,
    )


def _kept_keys(release: Release, base: Revision) -> list[str]:
    """A task that the repo's authors chose says more than the class, from which hubport has it."""
    key, ours = "pipeline_tag", release.identity
    is_inferred = read_metadata(release.card).get(key) == ours.task and not (
        key in ours.card or ours.is_task_chosen
    )
    earlier = base.identity and base.identity.task
    was_inferred = earlier and earlier == read_metadata(base.card or "").get(key)
    return [key] if is_inferred and not was_inferred else []


def find_shadowing(own: Collection[str], others: Collection[str]) -> tuple[str, ...]:
    patterns = [pattern for name in own for pattern in _SHADOWED_BY.get(name, ())]
    return tuple(
        name
        for name in sorted(others)
        if name not in own and any(fnmatchcase(name, pattern) for pattern in patterns)
    )
