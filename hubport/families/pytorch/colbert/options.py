"""ColBERT's own settings: its trainer's defaults, then what it stored, then `--set`."""

from typing import Any

from hubport.sdk import Draft, Origin

from .backbones import Backbone
from .checkpoint import PROJECTION, ColbertCheckpoint, leave_out
from .trainers import EXPANDS, OPTIONS, PLACEHOLDER, PUBLISHED, Trainer

_SHORTEST = 4
"""The opening token, the marker, one token of text and the closing token."""
_CHOICES = {"similarity": ("cosine", "l2"), "interaction": ("colbert",)}
_PUBLIC_BASES = ("xlm-roberta-base", "xlm-roberta-large")


def adopt_options(
    checkpoint: ColbertCheckpoint, trainer: Trainer, backbone: Backbone, draft: Draft
) -> None:
    settings = draft.settings
    for key, default in trainer.defaults.items():
        stored = None if key in trainer.ignores else checkpoint.stored.get(key)
        _adopt(key, "assumed" if key in trainer.flags else "architecture", default, stored, draft)
    if assumed := {k: settings[k] for k in OPTIONS if settings.recorded[k].origin == "assumed"}:
        doubt = f"{', '.join(assumed)}: not stored, so {trainer.name}'s defaults"
        draft.hint("defaults", assumed, doubt)
    _adopt_placeholder(checkpoint, trainer, draft)
    _adopt_dim(checkpoint, draft)
    published = settings.keys() & PUBLISHED.difference(trainer.ignores)
    leave_out(draft, checkpoint.stored, but=published)
    _check_choices(draft)
    _check_lengths(backbone, draft)
    if "local_attention" in settings and settings.get(EXPANDS, True):
        _check_window(draft)


def _adopt(key: str, origin: Origin, default: Any, stored: Any, draft: Draft) -> None:
    """The user may override any option on purpose. The reference then runs with that value too."""
    draft.settings.record(origin, **{key: default})
    is_stored = type(stored) is type(default)
    if is_stored:
        draft.settings.record("checkpoint", **{key: stored})
    if key in draft.recipe.set:
        value, own = draft.recipe.set[key], stored if is_stored else default
        doubt = f"{key} = {value!r}, which the user set"
        if not is_stored and origin == "assumed":
            draft.hint(key, value, doubt)
        elif value != own:
            draft.hint(key, value, f"{doubt}: the original has {own!r}")
    elif stored is not None and not is_stored:
        draft.refusals.add(
            f"{key} is stored as {type(stored).__name__}, not {type(default).__name__}",
            hint=f"give --set {key}=VALUE",
        )


def _adopt_placeholder(checkpoint: ColbertCheckpoint, trainer: Trainer, draft: Draft) -> None:
    """It stays unrecorded where nobody knows it."""
    stored = checkpoint.stored.get(PLACEHOLDER)
    if trainer.uses_placeholder:
        _adopt(PLACEHOLDER, "architecture", True, stored, draft)
    elif stored is not None or PLACEHOLDER in draft.recipe.set:
        _adopt(PLACEHOLDER, "assumed", False, stored, draft)
    # PLAID-X picks the encoder's class by this name, and without one builds a BERT at random.
    base = checkpoint.stored.get("model_name") or checkpoint.stored.get("base_model")
    if draft.settings.get(PLACEHOLDER) and base in _PUBLIC_BASES:
        draft.settings.record("checkpoint", model_name=base)


def _adopt_dim(checkpoint: ColbertCheckpoint, draft: Draft) -> None:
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
        elif settings[key] > positions and settings.get("position_biased_input", True):
            fault = f"exceeds the backbone's {positions} positions"
        else:
            continue
        draft.refusals.add(f"{key} of {settings[key]} {fault}", hint=f"give --set {key}=N")


def _check_window(draft: Draft) -> None:
    """A [MASK] with no token in its window attends to nothing, and no two libraries agree."""
    settings = draft.settings
    longest = settings["local_attention"] // 2 + _SHORTEST - 1
    if settings["query_maxlen"] > longest and not settings["attend_to_mask_tokens"]:
        draft.refusals.add(
            f"a query is expanded to {settings['query_maxlen']} tokens, and local_attention keeps "
            f"those after the first {longest} from seeing a short one: libraries disagree on them",
            hint=f"--set query_maxlen={longest} expands it less",
        )
