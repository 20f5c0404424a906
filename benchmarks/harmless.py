"""The changes that parity may let pass, because no user of the model could notice them.

Each reason has patterns for the place of a change, as `benchmarks.mutants` prints it.
"""

import re

HARMLESS = {
    "A bias on the keys adds the same to all scores of a query, and softmax removes it.": [
        r".*\.(key|k_proj|k_lin)\.bias\[\d+\]",
    ],
    "`AutoProcessor` takes the class from preprocessor_config.json, where it is checked.": [
        r"tokenizer_config.json:/processor_class",
    ],
}


def why_harmless(place):
    reasons = (
        why for why, patterns in HARMLESS.items() for p in patterns if re.fullmatch(p, place)
    )
    return next(reasons, None)
