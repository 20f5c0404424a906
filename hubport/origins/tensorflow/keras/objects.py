"""SavedModels and object checkpoints: their variables get their names back, and are handed on."""

from collections import Counter
from glob import escape
from pathlib import Path

from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle
from hubport.formats.tf_objects import Variable, read_variables
from hubport.mapping.rules import Drop, drop
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.tensorflow.keras import model_garden

_VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_OPTIMIZER, _METRIC, _COUNTER = "optimizer state", "state of a metric", "counter or flag"


def plan(bundle: Bundle, draft: Draft, *, saved_model: Path | None) -> Conversion:
    """`saved_model` is the folder with `saved_model.pb`, if the bundle is the variables of one."""
    for path in bundle.files:
        draft.depend_on(path)
    if bundle.opaque:
        left_out = ", ".join(bundle.opaque)
        draft.notes.append(f"Entries that hold no numbers are left out: {left_out}.")
    tensors, drops = _by_name(bundle)
    if model_garden.recognises(tensors):
        return model_garden.plan(bundle, draft, tensors, drops, saved_model=saved_model)

    # Imported late, since it brings in torch and transformers.
    from hubport.origins.tensorflow.keras.pretrained import plan_keras

    return plan_keras(tensors, draft, weights=bundle.prefix, drops=drops)


def _by_name(bundle: Bundle) -> tuple[dict[str, Tensor], list[Drop]]:
    """Every tensor: a weight under its Keras name, and any other under its path of attributes."""
    names, drops = {}, []
    for variable in read_variables(bundle):
        path = variable.key.removesuffix(_VALUE_SUFFIX)
        if because := _why_no_weight(variable, bundle.tensors[variable.key]):
            names[variable.key] = path
            drops.append(drop(escape(path), because=because))
        else:
            names[variable.key] = variable.name or path
    keyed = {key: names.get(key, key) for key in bundle.tensors}
    if repeated := [name for name, count in Counter(keyed.values()).items() if count > 1]:
        keys = [key.removesuffix(_VALUE_SUFFIX) for key in keyed if keyed[key] == repeated[0]]
        raise SourceError(
            f"several variables are called {repeated[0]}: {', '.join(keys)}",
            hint="if the checkpoint holds several models, save one of them alone",
        )
    return {name: bundle.tensors[key] for key, name in keyed.items()}, drops


def _why_no_weight(variable: Variable, tensor: Tensor) -> str | None:
    if variable.owner != "model":
        return _OPTIMIZER if variable.owner == "optimizer" else _METRIC
    # A layer's own scalar, such as a temperature, is a float that lies in the layer's scope.
    is_layers = tensor.is_float and "/" in variable.name
    return None if tensor.shape or is_layers else _COUNTER
