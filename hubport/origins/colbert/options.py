"""ColBERT's own settings: its version's defaults, then what it stored, then `--set`."""

from hubport.origins.colbert.backbones import Backbone, has_absolute_positions
from hubport.origins.colbert.checkpoint import PROJECTION, Checkpoint, leave_out
from hubport.origins.colbert.defaults import DEFAULTS, V1_OPTIONS
from hubport.origins.conversion import Draft

_SHORTEST = 4
"""The opening token, the marker, one token of text and the closing token."""
_CHOICES = {"similarity": ("cosine", "l2"), "interaction": ("colbert",)}


def adopt_options(checkpoint: Checkpoint, backbone: Backbone, draft: Draft) -> None:
    settings, defaults = draft.settings, DEFAULTS[checkpoint.version]
    leave_out(draft, checkpoint.stored, but={"dim", *defaults})
    for key, default in defaults.items():
        is_fixed = checkpoint.version == 1 and key not in V1_OPTIONS
        settings.record("architecture" if is_fixed else "assumed", **{key: default})
        stored = checkpoint.stored.get(key)
        if type(stored) is type(default):
            settings.record("checkpoint", **{key: stored})
        elif stored is not None and key not in draft.recipe.set:
            draft.refusals.add(
                f"{key} is stored as {type(stored).__name__}, not {type(default).__name__}",
                hint=f"give --set {key}=VALUE",
            )
    if assumed := [key for key in defaults if settings.recorded[key].origin == "assumed"]:
        draft.unproved.append(
            f"{', '.join(assumed)}: not stored, so ColBERT v{checkpoint.version}'s defaults"
        )
    _adopt_dim(checkpoint, draft)
    _check_choices(draft)
    _check_lengths(backbone, draft)


def _adopt_dim(checkpoint: Checkpoint, draft: Draft) -> None:
    projection = checkpoint.tensors.get(PROJECTION)
    dim = projection.shape[0] if projection and projection.shape else None
    stored = checkpoint.stored.get("dim")
    if dim is not None and stored not in (None, dim) and "dim" not in draft.recipe.set:
        draft.refusals.add(
            f"dim is stored as {stored}, but {PROJECTION} has {dim} rows",
            hint=f"if these options do belong to these weights, give --set dim={dim}",
        )
    draft.settings.record("shape", dim=dim)


def _check_choices(draft: Draft) -> None:
    for key, choices in _CHOICES.items():
        if draft.settings[key] not in choices:
            draft.refusals.add(
                f"{key} is {draft.settings[key]}, which only colbert-ai could score",
                hint=f"--set {key}={choices[0]} keeps the embeddings and scores by MaxSim",
            )
    if draft.settings["similarity"] == "l2":
        draft.notes.append(
            "It was trained with L2 similarity. Its vectors have length 1, and are scored here "
            "by cosine MaxSim, as colbert-ai's search scores them."
        )


def _check_lengths(backbone: Backbone, draft: Draft) -> None:
    settings = draft.settings
    positions = settings["max_position_embeddings"] - backbone.reserved_positions
    for key in ("query_maxlen", "doc_maxlen"):
        if settings[key] < _SHORTEST:
            fault = "leaves no room for text"
        elif settings[key] > positions and has_absolute_positions(settings):
            fault = f"exceeds the backbone's {positions} positions"
        else:
            continue
        draft.refusals.add(f"{key} of {settings[key]} {fault}", hint=f"give --set {key}=N")
