"""What the families of plain torch files and of transformers' folders share."""

from hubport.formats.torch_file import StandIn
from hubport.reference.workers.wire import PytorchRequest, locate
from hubport.sources import bundle
from hubport.sources.pytorch import TorchCheckpoint, modern_name, read_weights
from hubport.sources.state_dicts import read_state_dict

__all__ = ["PytorchRequest", "StandIn", "TorchCheckpoint", "bundle", "locate", "modern_name"]
__all__ += ["read_state_dict", "read_weights"]
