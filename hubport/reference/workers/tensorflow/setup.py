"""Importing TensorFlow as the originals knew it: with Keras 2, and computing in plain float32."""

import os
import sys
from typing import Any


def import_tensorflow() -> Any:
    os.environ.update(
        TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="2", TF_ENABLE_ONEDNN_OPTS="0", USE_TF="1"
    )
    # Keras and transformers would import the host's, which are slow. They go together: where
    # transformers finds sklearn, it takes scipy for granted.
    for unused in ("scipy", "sklearn"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    import sentencepiece  # noqa: F401 (it crashes some builds of TensorFlow if imported later)
    import tensorflow

    return tensorflow
