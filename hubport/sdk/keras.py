"""What the families of H5 files, SavedModels and object checkpoints share."""

from hubport.formats.tf_paths import SAVED_MODEL
from hubport.reference.runtimes import TENSORFLOW_TEXT
from hubport.reference.workers.transformers.searches import NOT_IN_TENSORFLOW
from hubport.reference.workers.wire import KerasRequest
from hubport.sources.keras import KerasCheckpoint
from hubport.sources.keras_parts import CLASS_SCOPE
from hubport.sources.tf_files import include_saved_model

__all__ = ["NOT_IN_TENSORFLOW", "SAVED_MODEL", "KerasCheckpoint", "KerasRequest"]
__all__ += ["CLASS_SCOPE", "TENSORFLOW_TEXT", "include_saved_model"]
