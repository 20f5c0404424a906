"""Convert and verify a tiny model of every Flax family: python -m benchmarks.flax_sweep

Prints a Markdown table, and fails if a family is converted wrongly or fewer than 33 pass.
"""

import sys

from benchmarks.keras_sweep import main
from forge import flax_models

MUST_PASS = 33

if __name__ == "__main__":
    sys.exit(main(flax_models, "flax_model.msgpack", MUST_PASS))
