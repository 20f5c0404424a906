"""MMS in fairseq 0.12.2, which was released before its adapters."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from hubport.reference.workers import devices
from hubport.reference.workers.adapters import FRAMES, Adapter
from hubport.reference.workers.fairseq.speech import SpeechModel, staying_in_float64
from hubport.reference.workers.fairseq.speech_loading import SavedModel, unpickled_dictionary
from hubport.reference.workers.kit import Recording, as_array, disclosures, serve
from hubport.reference.workers.wire import SpeechRequest

ACTIVATIONS = {"relu": torch.relu, "gelu": nn.functional.gelu, "selu": torch.selu}


class MmsRequest(SpeechRequest, total=False):
    slot: int
    """Which of a layer's adapters runs. fairseq calls it the `corpus_key`."""
    language: str
    can_switch: bool
    """Whether every language is converted."""


class Bottleneck(nn.Module):
    """A norm and two layers, whose result is added to that of the transformer layer."""

    def __init__(self, options: dict[str, Any], width: int, slot: int) -> None:
        super().__init__()
        narrow, self._slot = options.get("adp_dim", 64), slot
        self._activation = ACTIVATIONS[options.get("adp_act_fn", "relu")]
        shapes = {"W_a": (narrow, width), "b_a": (narrow,), "W_b": (width, narrow)}
        for name in ("ln_W", "ln_b", "W_a", "b_a", "W_b", "b_b"):
            stack = torch.empty(options["adp_num"], *shapes.get(name, (width,)))
            self.register_parameter(name, nn.Parameter(stack))

    def after(self, _layer: Any, _inputs: Any, outputs: Any) -> Any:
        state, rest = outputs
        own = {name: stack[self._slot] for name, stack in self.named_parameters()}
        normed = nn.functional.layer_norm(state, state.shape[-1:], own["ln_W"], own["ln_b"])
        inner = self._activation(normed @ own["W_a"].T + own["b_a"])
        return state + inner @ own["W_b"].T + own["b_b"], rest


class SavedMms(SavedModel):
    def __init__(self, request: MmsRequest) -> None:
        super().__init__(request)
        self._slot = request["slot"]
        self.encoder["layer_type"] = "transformer"
        self.languages = self.state.get("adapter") or {}
        if self.languages:
            chosen = self.languages[request["language"]]
            # Copies, because the model may share their memory, and switching overwrites that.
            self.weights.update({name: each.clone() for name, each in chosen["model"].items()})
            self.state["task_state"] = chosen.get("task_state")

    def complete(self, pretrained: Any) -> None:
        disclosures.patch("the adapters are reimplemented, as fairseq added them after 0.12.2")
        layers, chosen = pretrained.encoder.layers, self.encoder.get("adp_trf_idx", "all")
        for n in range(len(layers)) if chosen == "all" else range(*map(int, chosen.split(":"))):
            if 0 <= n < len(layers):
                adapter = Bottleneck(self.encoder, layers[n].embedding_dim, self._slot)
                layers[n].adapter_layer = adapter
                layers[n].register_forward_hook(adapter.after)


class Mms(SpeechModel):
    loader = SavedMms
    saved: SavedMms
    request: MmsRequest
    _rounded_to: str | None = None

    def round_weights(self, dtype: str) -> None:
        super().round_weights(dtype)
        self._rounded_to = dtype
        if self.request.get("can_switch"):
            self._switch(self.request["language"])

    def record(self) -> Recording:
        recording = super().record()
        if self.request.get("can_switch"):
            start = recording.batches[-1].inputs["input_values"]
            sound = start[:, : self.frame_width + (FRAMES - 1) * self.hop]
            with staying_in_float64():
                recording.adapters = [self._try(name, sound) for name in self.saved.languages]
            self._switch(self.request["language"])
        return recording

    def _try(self, language: str, sound: Any) -> Adapter:
        switched = self._switch(language)
        source = devices.tensor(sound, self.model).double()
        logits = as_array(self.forward(source, None, None)["logits"])
        spelling = None
        if self.request["transcribes"]:
            spelling = self.decode(list(range(self.dictionary.unk(), len(self.dictionary)))).text
        return Adapter.of(language, sound.shape[1], logits, map(as_array, switched), spelling)

    def _switch(self, language: str) -> list[Any]:
        """As fairseq's infer.py does. Returns the tensors that have changed."""
        saved, encoder = self.saved.languages[language], self.model.w2v_encoder
        outputs, width = saved["model"]["w2v_encoder.proj.weight"].shape
        encoder.proj = nn.Linear(width, outputs).requires_grad_(False).to(encoder.proj.weight)
        switched = [self.model.get_parameter(name) for name in saved["model"]]
        for parameter, stored in zip(switched, saved["model"].values()):
            rounded = stored.to(getattr(torch, self._rounded_to)) if self._rounded_to else stored
            parameter.copy_(rounded)
        if self.request["transcribes"]:
            self.dictionary = unpickled_dictionary(saved["task_state"]["target_dictionary"])
        return switched


if __name__ == "__main__":
    serve(devices.on_device(Mms))
