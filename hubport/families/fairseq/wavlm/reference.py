"""Microsoft's WavLM.py, as s3prl ships it. fairseq feeds it, and decodes what a CTC head says."""

from __future__ import annotations

from importlib import import_module
from typing import Any
from unittest import mock

import numpy as np
import torch

from hubport.reference.workers import devices
from hubport.reference.workers.fairseq.speech import RECOGNITION, SpeechModel
from hubport.reference.workers.fairseq.speech_loading import SavedModel
from hubport.reference.workers.fairseq.strings import evaluate_only_literals
from hubport.reference.workers.kit import Digest, Recording, as_array, disclosures, serve

MOST_FRAMES = 1500
REPEATED_SAMPLES = 3001
"""The long probe repeats so many, which lets the evidence compress it. No hop divides them."""


class SavedWavLM(SavedModel):
    def stock_model(self) -> str:
        is_wrapped = any(name.startswith("w2v_encoder.") for name in self.weights)
        return "wav2vec_ctc" if is_wrapped else "wav2vec2"

    def construct(self) -> Any:
        source = import_module("s3prl.upstream.wavlm.WavLM")
        evaluate_only_literals("s3prl")
        heads = self.stated_heads()
        wavlm = source.WavLM(source.WavLMConfig({**self.encoder, "encoder_attention_heads": heads}))
        _keep_buckets_in_float32(wavlm.encoder.layers[0].self_attn)
        if not self.is_fine_tuned:
            return wavlm
        disclosures.patch("the CTC head, which WavLM.py lacks, is reimplemented")
        head = torch.nn.Linear(wavlm.cfg.encoder_embed_dim, len(self.dictionary()))
        wrapped = torch.nn.ModuleDict({"w2v_model": wavlm, "proj": head})
        return torch.nn.ModuleDict({"w2v_encoder": wrapped})


class WavLM(SpeechModel):
    loader = SavedWavLM
    masks_frames = True

    def waveforms(self) -> list[Any]:
        """One more, whose first and last frames are far enough apart for the last bucket."""
        usual, frames = super().waveforms(), self.pretrained.cfg.max_distance + 2
        if frames > MOST_FRAMES:
            disclosures.assume(f"the relative positions beyond {MOST_FRAMES} frames")
        length = self.frame_width + self.hop * min(frames, MOST_FRAMES)
        return [*usual, np.resize(usual[0][:REPEATED_SAMPLES], length)]

    def record(self) -> Recording:
        recording, attention = super().record(), self.pretrained.encoder.layers[0].self_attn
        recording.reference = "WavLM.py, as s3prl 0.4.18 ships it"
        recording.config["max_bucket_distance"] = attention.max_distance
        table = as_array(attention.relative_attention_bias.weight)
        recording.embeddings["relative positions"] = Digest.of(table)
        return recording

    def forward(self, source: Any, padding: Any, masked: Any) -> dict[str, Any]:
        states, _ = self.pretrained.extract_features(source, padding)
        if self.request["task"] != RECOGNITION:
            return {"last_hidden_state": states}
        logits = self.model.w2v_encoder.proj(states)
        logits[..., 0] += self.saved.options.get("blank_weight", 0)
        return {"logits": logits}


def _keep_buckets_in_float32(attention: Any) -> None:
    """All else runs in float64, where a distance on a bucket's edge may round to the other side."""
    buckets, narrow = attention._relative_positions_bucket, torch.Tensor.float
    attention._relative_positions_bucket = mock.patch.object(torch.Tensor, "float", narrow)(buckets)


if __name__ == "__main__":
    serve(devices.on_device(WavLM))
