"""Tiny, randomised `tf_model.h5` folders: python -m forge.keras_models OUT [FAMILY[.CLASS] ...]

Also runs hubport's worker on many requests in one process, since importing TensorFlow takes
longer than a tiny model does: python -m forge.keras_models --record FOLDER ...
"""

import json
import math
import os
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np

from forge.keras_configs import FAMILIES, GENERATION, PROCESSORS

ROOT = Path(__file__).parent.parent
# Sinusoids that Keras keeps as variables and that nothing ever trains.
CONSTANTS = ("embed_positions/weights:0", "inv_freq:0")


def run_in_runtime(*arguments, module="keras_models"):
    """Run a module of forge/ where TensorFlow and transformers 4.57 can be imported."""
    from hubport.reference.runtimes import TENSORFLOW

    run_on(TENSORFLOW.install(), module, arguments)


def run_on(packages, module, arguments, variables=()):
    # Workers are imported as they run: as a package of their own, without the rest of hubport.
    path = os.pathsep.join(map(str, [packages, ROOT / "hubport/reference"]))
    run = subprocess.run(
        [sys.executable, "-m", f"forge.{module}", *arguments],
        cwd=ROOT,
        env=os.environ | dict(variables) | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    if run.returncode:
        raise RuntimeError(run.stderr[-4000:])


def random_values(name, shape, random):
    leaf = name.removesuffix(":0").rpartition("/")[2]
    if leaf == "moving_variance":
        return random.uniform(0.5, 1.5, shape)
    if leaf == "gamma" or (leaf == "weight" and len(shape) == 1):
        return random.normal(1, 0.2, shape)
    if leaf == "kernel":  # a larger scale makes deep models chaotic in float32
        return random.normal(0, math.prod(shape[:-1]) ** -0.5, shape)
    return random.normal(0, 0.3, shape)


def save_model(folder, family, class_name, settings, **saving):
    import transformers

    config = transformers.CONFIG_MAPPING[family](**json.loads(json.dumps(settings)))
    model = getattr(transformers, f"TF{class_name}")(config)
    model.build_in_name_scope()
    random = np.random.default_rng(0)
    drawn = {}  # ESM keeps its tied embedding as two variables of one name
    for variable in model.weights:
        if variable.dtype.is_floating and not variable.name.endswith(CONSTANTS):
            values = random_values(variable.name, tuple(variable.shape), random)
            variable.assign(drawn.setdefault(variable.name, values))
    if family in GENERATION and model.can_generate():
        model.generation_config.update(**GENERATION[family], _from_model_config=False)
    model.save_pretrained(folder, **saving)
    save_processor(folder, family)


def save_processor(folder, family):
    import transformers

    if family in PROCESSORS:
        class_name, settings = PROCESSORS[family]
        getattr(transformers, class_name)(**settings).save_pretrained(folder)


def record(folder):
    from workers import serve
    from workers.keras.pretrained import KerasPretrained

    serve.record(KerasPretrained, json.loads((folder / "request.json").read_text())).save(folder)


def attempt(folder, job, *arguments):
    """One family's failure is its own result, and does not end the batch."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        job(folder, *arguments)
    except Exception:
        (folder / "failure.txt").write_text(traceback.format_exc())


def main(first, *rest):
    from workers.tensorflow.setup import import_tensorflow

    import_tensorflow()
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
