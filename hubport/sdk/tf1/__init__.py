"""What TensorFlow 1's families share: BERT's layers and heads, configs and vocabularies."""

from hubport.formats.tf_graph import Graph, Node, read_saved_model
from hubport.sources.dataflow import Dataflow, Outcome, Reading
from hubport.sources.tf1 import GENERATOR, TRAINING_STATE, Tf1Checkpoint, within

__all__ = ["GENERATOR", "TRAINING_STATE", "Tf1Checkpoint", "within"]
__all__ += ["Dataflow", "Graph", "Node", "Outcome", "Reading", "read_saved_model"]
