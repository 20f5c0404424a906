"""Programs that run an original framework and record what it computes.

They import nothing from the rest of hubport, so a fault in the converter cannot repeat itself
here and cancel out. They run on Python 3.8 and later.
"""

import gc

if __name__ == "workers":  # in a process of its own, where imports make millions of objects
    gc.set_threshold(2_000_000)
