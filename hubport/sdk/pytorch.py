"""What the families of plain torch files and of transformers' folders share."""

from hubport.formats.torch_file import StandIn
from hubport.reference.workers.wire import PytorchRequest, locate
from hubport.sources.bundle.contents import EXTRAS_NAME, Bundle, is_bundle
from hubport.sources.bundle.values import Encoder, describe, readable
from hubport.sources.pytorch import TorchCheckpoint, modern_name

__all__ = ["PytorchRequest", "StandIn", "TorchCheckpoint", "modern_name"]
__all__ += ["EXTRAS_NAME", "Bundle", "Encoder", "describe", "is_bundle", "locate", "readable"]
