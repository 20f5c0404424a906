"""The adapters of one checkpoint. fairseq stacks `adp_num` of them in each of its tensors."""

from dataclasses import dataclass
from typing import Self

from hubport.sdk import Draft, SourceError, Tensor
from hubport.sdk.architectures import wav2vec2
from hubport.sdk.fairseq.speech_checkpoint import SpeechCheckpoint
from hubport.sdk.fairseq.speech_encoder import LAYERS
from hubport.sdk.rules import Rules, constant, fill, linear, move, norm, reshape, row_range, under

WIDTH, NARROW = wav2vec2.WIDTH, "adapter_attn_dim"
ADAPTER = under(
    "adapter",
    "adapter_layer",
    [
        norm("norm", "norm", WIDTH),
        linear("down", "linear_1", WIDTH, NARROW),
        linear("up", "linear_2", NARROW, WIDTH),
    ],
)
"""transformers' side of a layer's adapter."""

_ROLES = {
    "ln_W": "norm.weight",
    "ln_b": "norm.bias",
    "W_a": "down.weight",
    "b_a": "down.bias",
    "W_b": "up.weight",
    "b_b": "up.bias",
}


@dataclass(frozen=True)
class Adapters:
    layers: list[bool]
    """Whether each has one."""
    count: int
    slot: int
    """Which of the `count` in each layer is converted."""
    example: dict[str, Tensor]
    """The tensors of the first layer that has any."""

    @classmethod
    def of(cls, speech: SpeechCheckpoint, draft: Draft, part: str | None) -> Self:
        depth = len(speech.checkpoint.children(speech.name(LAYERS)))
        layers = [speech.has(f"{LAYERS}.{n}.adapter_layer.W_a") for n in range(depth)]
        scope = f"{LAYERS}.{[*layers, True].index(True) % max(depth, 1)}.adapter_layer"
        count, narrow, _ = speech.shape(f"{scope}.W_a", rank=3)
        draft.settings.record("shape", **{NARROW: narrow})
        if (part or count > 1) and part not in [str(n) for n in range(count)]:
            raise SourceError(
                f"each layer holds {count} unnamed adapter(s), and transformers takes one",
                hint=f"choose it by its number, from --part 0 to --part {count - 1}",
            )
        held = (name for name in _ROLES if speech.has(f"{scope}.{name}"))
        example = {name: speech.checkpoint.tensors[speech.name(f"{scope}.{name}")] for name in held}
        return cls(layers, count, int(part or 0), example)

    def rules(self) -> Rules:
        for n, has_adapter in enumerate(self.layers):
            rules = self._stored() if has_adapter else self._without_effect()
            yield under(f"{LAYERS}.{n}.adapter_layer", f"layer.{n}.adapter", rules)

    def _stored(self) -> Rules:
        return [move(name, role, self._unstacked) for name, role in _ROLES.items()]

    def _unstacked(self, stack: Tensor) -> Tensor:
        if stack.shape[:1] != (self.count,):
            raise SourceError(f"shape {stack.shape} is no stack of {self.count} adapters")
        return reshape(*stack.shape[1:])(row_range(stack, self.slot, 1))

    def _without_effect(self) -> Rules:
        because = "zeros: adp_trf_idx gives this layer no adapter, and transformers gives all one"
        for name, like in self.example.items():
            yield fill(_ROLES[name], constant(like.shape[1:], like.dtype), because=because)
