"""S2T in fairseq, on the filter banks that its datasets have torchaudio compute."""

from __future__ import annotations

import importlib.util
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from hubport.reference.workers import devices
from hubport.reference.workers.fairseq import setup, stacks
from hubport.reference.workers.fairseq.speech_to_text import SpeechToText
from hubport.reference.workers.kit import disclosures, serve
from hubport.reference.workers.recording import FULL_SCALE


class S2t(SpeechToText):
    input_name = "input_features"

    def build(self, state: dict[str, Any]) -> Any:
        keys = ("encoder_attention_heads", "decoder_attention_heads")
        config = setup.model_config(state, {key: key for key in keys})
        config.load_pretrained_encoder_from = None
        self.data.config.setdefault("input_feat_per_channel", config.input_feat_per_channel)
        self._longest = config.max_source_positions
        return setup.loaded_model(self.task, config, state["model"])

    @property
    def layers(self) -> Any:
        return self.model.encoder.transformer_layers

    def prepare(self, sound: Any) -> Any:
        from fairseq.data.audio.feature_transforms import CompositeAudioFeatureTransform

        disclosures.patch("the filter banks are computed in float64")
        torch.set_default_dtype(torch.float64)
        try:
            options = {"num_mel_bins": self.data.input_feat_per_channel}
            banks = _kaldi().fbank(sound[None] * FULL_SCALE, sample_frequency=self.rate, **options)
        finally:
            torch.set_default_dtype(torch.float32)
        transforms = self.data.get_feature_transforms("test", is_train=False)
        transform = CompositeAudioFeatureTransform.from_config_dict(transforms)
        return torch.from_numpy(transform(banks.numpy())) if transform else banks

    def config(self) -> dict[str, Any]:
        decoder = self.model.decoder
        return {
            "max_source_positions": self._longest,
            "max_target_positions": stacks.max_length(decoder),
            "decoder_layerdrop": decoder.decoder_layerdrop,
            **stacks.dropouts(decoder),
            **stacks.untied(decoder),
        }


@lru_cache(maxsize=None)
def _kaldi() -> Any:
    """Without the rest of torchaudio, whose compiled parts fit only one release of torch."""
    package: Any = importlib.util.find_spec("torchaudio")
    path = Path(package.origin).with_name("compliance") / "kaldi.py"
    spec: Any = importlib.util.spec_from_file_location("kaldi", path)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, torchaudio=mock.Mock()):
        spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    serve(devices.on_device(S2t))
