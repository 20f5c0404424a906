"""Answers many requests in one TensorFlow: `python -m forge.tf1_recordings FOLDER...`.

Each folder holds a request.json and gets its recording. The request's `worker` names the module
of the family's reference.
"""

import json
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from hubport.reference.runtimes import TENSORFLOW

sys.path.insert(0, str(TENSORFLOW.install()))

from hubport.reference.workers.serve import record
from hubport.reference.workers.tf1.original import Tf1Original

if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        request = json.loads((folder / "request.json").read_bytes())
        landmarks = import_module(request.pop("worker")).LANDMARKS
        record(partial(Tf1Original, landmarks), request).save(folder)
