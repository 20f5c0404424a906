"""The heads of a fine-tuned model, whatever their layers are called."""

import re
from dataclasses import dataclass, field

from hubport.sdk import Draft, SourceError
from hubport.sdk.keras import KerasCheckpoint
from hubport.sdk.tf1 import Graph
from hubport.sdk.tf1.heads import ENCODER_ALONE

from .dense_layers import TracedLayer
from .weights import ANY_LOGITS, LM_HEAD

_IN_ENCODER = re.compile(
    r"(.*/)?(transformer|layer_\d+|embeddings|\w+_embeddings?|embedding_\w+|pooler_transform)/.*"
)
_PRETRAINING = re.compile(rf"(.*/)?({LM_HEAD}|next_sentence)/.*")
_LOGITS, _OWN_POOLER = "/logits", "/pooler_dense"


@dataclass(frozen=True)
class OwnHead:
    logits: str
    """The scope of its last layer."""
    traced: TracedLayer | None = None
    hidden: dict[str, TracedLayer | None] = field(default_factory=dict)
    """The layers before that, by scope."""

    @property
    def name(self) -> str:
        return self.logits.removesuffix(_LOGITS).rpartition("/")[2]

    @property
    def is_the_gardens(self) -> bool:
        """Whether it is a ClassificationHead, which is for whole texts."""
        return self.logits.endswith(_LOGITS) and not self.logits.endswith(ANY_LOGITS)

    def pooler(self, checkpoint: KerasCheckpoint) -> str | None:
        """The layer that takes the place of the encoder's pooler. No other may come first."""
        if self.traced and (activation := self.traced.activation):
            raise SourceError(
                f"the head {self.logits} ends in {activation}, and those of BERT end in logits",
                hint=ENCODER_ALONE,
            )
        if not self.hidden:
            return None
        (scope, traced), *others = self.hidden.items()
        if traced and self.traced:
            pools = traced.reading == "first token" and self.traced.reads_tanh_of(traced)
        else:
            pools = scope.endswith(_OWN_POOLER)
        inputs, outputs = checkpoint.shape(f"{scope}/kernel", rank=2)
        if others or not pools or inputs != outputs:
            raise SourceError(
                f"the head has hidden layers ({', '.join(self.hidden)}) before {self.logits}, "
                "and BERT's classifier has only a pooler: tanh, on the first token, at full width",
                hint=ENCODER_ALONE,
            )
        return scope


def beside_encoder(checkpoint: KerasCheckpoint) -> list[str]:
    """The weights that neither their names nor the object graph put inside the encoder."""
    encoder = list(filter(_IN_ENCODER.fullmatch, checkpoint.weights))
    return checkpoint.filed_apart(_others(checkpoint), encoder)


def find_heads(checkpoint: KerasCheckpoint, graph: Graph | None) -> list[OwnHead]:
    """Each dense layer outside the encoder that feeds no other one, with those that feed it."""
    beside, layers = set(beside_encoder(checkpoint)), {}
    for name in _others(checkpoint):
        scope = name.removesuffix("/kernel")
        if f"{scope}/bias" in checkpoint.tensors and len(checkpoint.tensors[name].shape) == 2:
            traced = TracedLayer.find(graph, scope) if graph else None
            if traced or name in beside or scope.endswith((_LOGITS, _OWN_POOLER)):
                layers[scope] = traced

    def feeds(first: str, second: str) -> bool:
        if (one := layers[first]) and (other := layers[second]):
            return other.follows(one)
        if first.endswith((_LOGITS, _OWN_POOLER)) or second.endswith(_LOGITS):
            return first == second.removesuffix(_LOGITS) + _OWN_POOLER
        shapes = [checkpoint.tensors[f"{scope}/kernel"].shape for scope in (first, second)]
        return first != second and shapes[0][1] == shapes[1][0]

    return [
        OwnHead(scope, traced, {first: layers[first] for first in layers if feeds(first, scope)})
        for scope, traced in layers.items()
        if not any(feeds(scope, second) for second in layers)
    ]


def choose_head(found: list[OwnHead], draft: Draft, part: str | None) -> OwnHead:
    chosen = [head for head in found if part in (None, head.name)]
    if len(chosen) != 1 and draft.recipe.task and not part:
        chosen = [head for head in found if head.logits.endswith(_LOGITS)]
    if len(chosen) != 1:
        raise SourceError(
            f"the checkpoint has no part named {part!r}"
            if part
            else f"the checkpoint has {len(found)} heads",
            hint=f"choose with --part: {', '.join(head.name for head in found)}",
        )
    return chosen[0]


def _others(checkpoint: KerasCheckpoint) -> list[str]:
    names = checkpoint.weights
    return [n for n in names if not (_IN_ENCODER.fullmatch(n) or _PRETRAINING.fullmatch(n))]
