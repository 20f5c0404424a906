"""An H5 file of someone's own Keras model, which may be built around one of transformers'."""

from collections.abc import Collection, Sequence

from hubport.sdk import Draft, SourceError
from hubport.sdk.keras import CLASS_SCOPE, KerasCheckpoint

_LAYERS_SHOWN = 4


def may_be_foreign(checkpoint: KerasCheckpoint) -> bool:
    """Whether nothing in an H5 file speaks of transformers."""
    scopes = {scope for name in checkpoint.weights for scope in name.split("/")[:-1]}
    return isinstance(checkpoint.files, dict) and not any(map(CLASS_SCOPE.fullmatch, scopes))


def foreign(checkpoint: KerasCheckpoint) -> SourceError:
    return SourceError(
        f"{checkpoint.path.name} is a Keras model of its own design "
        f"({_layers(checkpoint, checkpoint.weights)}), and not in transformers' layout",
        hint="if it holds a model of transformers, load it in Keras and call that model's "
        "save_pretrained; save a BERT of TF Hub or the Model Garden as a SavedModel",
    )


def refuse_own_head(
    checkpoint: KerasCheckpoint, draft: Draft, encoder: Collection[str], used: Collection[str]
) -> None:
    """Only the model's code says how it uses the layers that it adds, whatever they are called."""
    added = checkpoint.filed_apart(checkpoint.weights, encoder) if checkpoint.is_wrapped else []
    if added and not (draft.recipe.task and set(used).isdisjoint(added)):
        raise SourceError(
            f"{checkpoint.path.name} is a Keras model of its own design, which adds "
            f"{_layers(checkpoint, added)} to a model of transformers",
            hint="--task feature-extraction converts the encoder alone",
        )


def _layers(checkpoint: KerasCheckpoint, variables: Sequence[str]) -> str:
    places = (checkpoint.places.get(name, name) for name in variables)
    layers = list(dict.fromkeys(place.partition("/")[0] for place in places))
    more = f" and {len(layers) - _LAYERS_SHOWN} more" if len(layers) > _LAYERS_SHOWN else ""
    return ", ".join(layers[:_LAYERS_SHOWN]) + more if layers else "with no weights"
