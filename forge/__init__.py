"""Makes checkpoints with the real frameworks, for the tests, the examples and the benchmarks.

A module here puts an old framework in front of the import path, so it runs in a process of its own.
"""

import gc

gc.set_threshold(200_000)  # importing a framework makes millions of objects and no garbage
