"""The names of a classifier's outputs."""

from collections.abc import Sequence

from hubport.conversion.draft import Draft
from hubport.mapping.settings import Origin

LABELS_SHOWN = 10


def record_labels(draft: Draft, count: int, stored: Sequence[str] = ()) -> None:
    """Name `count` outputs from `--labels`, else from the checkpoint, else by number."""
    origin: Origin
    if draft.recipe.labels:
        origin, names = "user", list(draft.recipe.labels)
        if stored and sorted(names) == sorted(stored) and names != list(stored):
            draft.refusals.add(
                f"--labels gives the checkpoint's labels in another order than {_listed(stored)}",
                hint="the order is that of the head's outputs; leave --labels out to keep it",
            )
        draft.unproved.append("the order of the label names, which the user gave")
    elif stored:
        origin, names = "checkpoint", list(stored)
    else:
        origin, names = "assumed", [f"LABEL_{index}" for index in range(count)]
        draft.notes.append("Nothing names the head's outputs, so they are numbered; see --labels.")
    if len(names) != count:
        draft.refusals.add(
            f"the head has {count} outputs, but there are {len(names)} labels: {_listed(names)}",
            hint=f"give {count} names with --labels",
        )
    draft.settings.record(
        origin,
        id2label={str(index): name for index, name in enumerate(names)},
        label2id={name: index for index, name in enumerate(names)},
    )


def _listed(names: Sequence[str]) -> str:
    """The first few and the last, where a header or a stray line would be."""
    is_long = len(names) > LABELS_SHOWN
    return ", ".join([*names[: LABELS_SHOWN - 1], "…", names[-1]] if is_long else names)
