"""Tiny, randomised Flax folders: python -m forge.flax_models OUT [FAMILY[.CLASS] ...]

Also runs hubport's worker on many requests in one process: --record FOLDER ...
"""

import json
import sys
from pathlib import Path

import numpy as np

from forge import keras_models
from forge.flax_configs import FAMILIES
from forge.keras_configs import GENERATION
from forge.keras_models import attempt, random_values, save_processor

_AS_KERAS_CALLS_THEM = {"scale": "gamma", "var": "moving_variance"}


def run_in_runtime(*arguments, module="flax_models"):
    """Run a module of forge/ where JAX and transformers 4.57 can be imported."""
    from hubport.reference.runtimes import FLAX

    keras_models.run_on(FLAX.install(), module, arguments, FLAX.variables)


def random_model(family, class_name, settings):
    import transformers
    from flax.traverse_util import flatten_dict, unflatten_dict
    from workers.flax.pretrained import uninitialised

    config = transformers.CONFIG_MAPPING[family](**json.loads(json.dumps(settings)))
    model = uninitialised(getattr(transformers, f"Flax{class_name}"))(config)
    random = np.random.default_rng(0)

    def draw(leaf, shape):
        values = random_values(_AS_KERAS_CALLS_THEM.get(leaf, leaf), shape, random)
        return np.asarray(values, np.float32)

    shapes = flatten_dict(model.params)
    model.params = unflatten_dict({path: draw(path[-1], v.shape) for path, v in shapes.items()})
    return model


def save_model(folder, family, class_name, settings):
    model = random_model(family, class_name, settings)
    if family in GENERATION and model.can_generate():
        model.generation_config.update(**GENERATION[family], _from_model_config=False)
    model.save_pretrained(folder)
    save_processor(folder, family)


def record(folder):
    from workers import serve
    from workers.flax.pretrained import FlaxPretrained

    serve.record(FlaxPretrained, json.loads((folder / "request.json").read_text())).save(folder)


def main(first, *rest):
    if first == "--record":
        for folder in rest:
            attempt(Path(folder), record)
    else:
        for name in rest or FAMILIES:
            family, _, class_name = name.partition(".")
            usual, settings = FAMILIES[family]
            attempt(Path(first, name), save_model, family, class_name or usual, settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
