"""Which of the files that `--tokenizer` names are the source's, and which the target's."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from hubport.sdk import Draft, file_kinds

from .directions import Direction


@contextmanager
def files_of_side(
    draft: Draft, side: file_kinds.Side, direction: Direction, *, is_shared: bool
) -> Iterator[None]:
    """Within the block, `draft.companions` finds none of the other side's given files."""
    companions = draft.companions
    languages = direction.source_language, direction.target_language
    others = []
    for kind in file_kinds.Kind:
        files = companions.given_of(kind)
        if len(files) == 2:
            source, target = file_kinds.by_side(files, languages)
            others.append(source if side else target)
            if all(file_kinds.side_named(path, languages) is None for path in files):
                draft.unproved.append(
                    f"that {source.name} is the source's and {target.name} the target's, "
                    "which only the order of --tokenizer says"
                )
        elif kind is file_kinds.Kind.DICTIONARY and not is_shared:
            # A lone dictionary is for the side that its name gives, or else that lacks its own.
            owners = ((path, file_kinds.side_named(path, languages)) for path in files)
            lacking = _side_without_dictionary(draft, languages) if files else None
            others += [p for p, own in owners if (lacking if own is None else own) == 1 - side]
    draft.companions = replace(companions, given=[p for p in companions.given if p not in others])
    try:
        yield
    finally:
        draft.companions = companions


def _side_without_dictionary(draft: Draft, languages: file_kinds.Languages) -> int | None:
    names = (glob.escape(f"dict.{language}.txt") for language in languages)
    lacking = [side for side, name in enumerate(names) if not draft.companions.find_all(name)]
    return lacking[0] if len(lacking) == 1 else None
