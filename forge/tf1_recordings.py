"""Answers many requests in one TensorFlow: `python -m forge.tf1_recordings FOLDER...`.

Each folder holds a request.json for the TF1 worker, and gets its recording.
"""

import json
import sys
from pathlib import Path

from hubport.reference.runtimes import TENSORFLOW

sys.path.insert(0, str(TENSORFLOW.install()))

from hubport.reference.workers.serve import record
from hubport.reference.workers.tf1.original import Research

if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        record(Research, json.loads((folder / "request.json").read_bytes())).save(folder)
