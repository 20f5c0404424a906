"""What to tell a user about a `--set` that has no effect."""

from collections.abc import Iterator
from difflib import get_close_matches

from hubport.mapping.settings import Settings
from hubport.sdk.transformers.files import host_transformers

LIKENESS = 0.75
MOST_SUGGESTED = 3


def unread_overrides(settings: Settings) -> Iterator[str]:
    """A warning for each key that neither the family nor the config's class knows."""
    if not (unknown := settings.unknown_overrides):
        return  # without importing transformers, which takes seconds
    known = settings.known | _config_keys(settings.get("model_type"))
    for key in (key for key in unknown if key not in known):
        nearest = " or ".join(_nearest(key, known))
        yield (
            f"--set {key} is written to config.json, but neither hubport nor the model's class "
            f"reads it.{f' Did you mean {nearest}?' if nearest else ''}"
        )


def _nearest(key: str, known: set[str]) -> list[str]:
    """Whole keys first, then their words: one class's `dropout` is another's `hidden_dropout`."""
    names = sorted(name for name in known if not name.startswith("_"))
    by_word = (name for name in names if get_close_matches(key, name.split("_"), cutoff=LIKENESS))
    return get_close_matches(key, names, n=1, cutoff=LIKENESS) or list(by_word)[:MOST_SUGGESTED]


def _config_keys(model_type: str | None) -> set[str]:
    with host_transformers() as transformers:
        config_class = transformers.PreTrainedConfig
        if model_type in transformers.CONFIG_MAPPING:
            config_class = transformers.CONFIG_MAPPING[model_type]
        names = {
            *dir(config_class),
            *config_class.__dataclass_fields__,
            *config_class.attribute_map,
        }
        return {name for name in names if not callable(getattr(config_class, name, None))}
