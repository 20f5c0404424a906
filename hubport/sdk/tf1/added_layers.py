"""The linear layers that fine-tuning added, and which of them is the head that is meant."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.mapping.rules import Rules
from hubport.sdk.tf1 import heads
from hubport.sdk.tf1.layers import dense
from hubport.sdk.tf1.model import require_one_part
from hubport.sources.tf1 import Tf1Checkpoint

_KERNEL, _WEIGHTS = "/kernel", "output_weights"
_TASKS = {
    "pooler": (heads.CLASSIFIER.task,),
    "every token": (heads.TAGGER.task, heads.SPANS.task),
    None: (heads.CLASSIFIER.task, heads.TAGGER.task, heads.SPANS.task),
}
"""What a layer can be for, by what the graph shows it to read."""


@dataclass(frozen=True)
class AddedLayer:
    weight: str
    bias: str

    @property
    def name(self) -> str:
        """What `--part` calls it."""
        return self.weight.removesuffix(_KERNEL).removesuffix(_WEIGHTS).rstrip("/_") or self.weight

    @property
    def rules(self) -> Rules:
        if self.weight.endswith(_KERNEL):
            return dense(self.weight.removesuffix(_KERNEL), "logits")
        return heads.output_layer(self.weight.removesuffix(_WEIGHTS), "logits")


def added_layers(checkpoint: Tf1Checkpoint, known: Collection[str]) -> list[AddedLayer]:
    """Those outside the `known` scopes.

    run_classifier.py leaves its layer outside every scope, and forks name theirs as they like.
    """
    scopes = tuple(f"{scope}/" for scope in known)
    added = [name for name in checkpoint.weights if not name.startswith(scopes)]
    return [
        AddedLayer(name, bias)
        for name in added
        for weight_name, bias_name in ((_WEIGHTS, "output_bias"), (_KERNEL, "/bias"))
        if name.endswith(weight_name)
        and (bias := name.removesuffix(weight_name) + bias_name) in added
    ]


def meant_layer(
    checkpoint: Tf1Checkpoint, draft: Draft, layers: Sequence[AddedLayer]
) -> AddedLayer | None:
    """The only layer, or the one of several parallel heads that `--part` or `--task` picks."""
    part, task = checkpoint.part, draft.recipe.task
    if part is None and len(layers) < 2:
        return next(iter(layers), None)
    stacked = [layer for layer in layers if _is_stacked(checkpoint, layer, layers)]
    if not (parallel := [layer for layer in layers if layer not in stacked]):
        require_one_part(checkpoint)
        names = ", ".join(layer.weight for layer in stacked)
        raise SourceError(
            f"the fine-tuned head has several layers, and in transformers one: {names}",
            hint=heads.ENCODER_ALONE,
        )
    if part is not None:
        exact = [layer for layer in parallel if layer.name == part]
        fitting = exact or [layer for layer in parallel if f"/{part}/" in f"/{layer.name}/"]
    else:
        tasks = {each: _TASKS.get(checkpoint.graph.reading(each.weight), ()) for each in layers}
        fitting = [layer for layer in layers if task in tasks[layer]]
    if len(fitting) == 1 and fitting[0] in parallel:
        return fitting[0]
    cause = f"has no part named {part!r}" if part and not fitting else "holds several heads"
    offer = ", ".join(layer.name for layer in parallel)
    raise SourceError(f"the checkpoint {cause}", hint=f"choose with --part: {offer}")


def _is_stacked(checkpoint: Tf1Checkpoint, layer: AddedLayer, layers: Sequence[AddedLayer]) -> bool:
    """Whether it is only one layer of a head."""
    return checkpoint.graph.is_hidden(layer.bias) or any(
        _feeds(checkpoint, layer, other) or _feeds(checkpoint, other, layer)
        for other in layers
        if other != layer
    )


def _feeds(checkpoint: Tf1Checkpoint, first: AddedLayer, second: AddedLayer) -> bool:
    """Where the graph does not show it, a layer may feed any other that its outputs fit."""
    graph = checkpoint.graph
    if graph.multiplies_by(first.weight) and graph.multiplies_by(second.weight):
        return first.weight in graph.variables_before([second.weight])
    shape = checkpoint.shape(second.weight, rank=2)
    inputs = shape[0] if second.weight.endswith(_KERNEL) else shape[1]
    return checkpoint.tensors[first.bias].shape == (inputs,)
