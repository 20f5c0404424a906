"""What TensorFlow 1's families share. `hubport/families/tf1/bert` shows the usual steps.

`config` reads the settings, `layers` has the rules for BERT's layers, and `heads` chooses a head.
`model.assemble` ends the plan, or `bert_heads.assemble_with_head` where the heads are BERT's.
"""

from hubport.formats.tf_graph import Graph, Node, read_saved_model
from hubport.reference.runtimes import MESH_TENSORFLOW
from hubport.sources.dataflow import Dataflow, Outcome, Reading
from hubport.sources.tf1 import GENERATOR, TRAINING_STATE, Tf1Checkpoint, within
from hubport.sources.tf_files import is_own

__all__ = ["GENERATOR", "MESH_TENSORFLOW", "TRAINING_STATE", "Tf1Checkpoint", "is_own", "within"]
__all__ += ["Dataflow", "Graph", "Node", "Outcome", "Reading", "read_saved_model"]
