"""The Model Garden's BERT in a checkpoint with no object graph, whose keys are its Keras names."""

from hubport.families.keras.model_garden import plan_encoder
from hubport.families.keras.model_garden.weights import layer_count
from hubport.sdk import Conversion, Draft, Family, UsageError
from hubport.sdk.keras import KerasCheckpoint
from hubport.sdk.rules import drop
from hubport.sdk.tf1 import TRAINING_STATE, Dataflow, Tf1Checkpoint
from hubport.sdk.tf1.vocabulary import CASING_SWITCH

_KERAS_OPTIMIZER = [drop(glob, because="optimizer state") for glob in ("*/[mv]", "Adam*/*")]


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    if draft.recipe.weights or draft.recipe.average:  # its reference reads only the stored values
        raise UsageError("--weights and --average do not apply to the Model Garden's BERT")
    prefix, leftovers = checkpoint.path, [TRAINING_STATE, _KERAS_OPTIMIZER]
    names = checkpoint.usual
    tensors = {name: checkpoint.tensors[usual] for name, usual in names.items()}
    dataflow = Dataflow(checkpoint.graph.graph, {n: checkpoint.stored[u] for n, u in names.items()})
    return plan_encoder(KerasCheckpoint(prefix, tensors, leftovers, prefix), draft, dataflow)


FAMILY = Family(
    name="model_garden",
    reads=Tf1Checkpoint,
    matches=lambda checkpoint: layer_count(checkpoint.usual) > 0,
    plan=_plan,
    switches=CASING_SWITCH,
    takes="the BERT of the Model Garden, saved by name",
    becomes="Bert",
    reference="a forward pass that the report names",
    page="tensorflow-objects.md",
)
