"""`xm_transformer` in the real fairseq."""

from __future__ import annotations

from typing import Any
from unittest import mock

import torch

from hubport.reference.workers import devices
from hubport.reference.workers.fairseq import setup, stacks
from hubport.reference.workers.fairseq.speech import (
    FINE_TUNING,
    LAYER_NORM_EPSILON,
    TRAINING,
)
from hubport.reference.workers.fairseq.speech_loading import encoder_config, section
from hubport.reference.workers.fairseq.speech_to_text import SpeechToText
from hubport.reference.workers.kit import Digest, Recording, as_array, disclosures, serve


class XmTransformer(SpeechToText):
    input_name = "input_values"
    stores_positions = True

    def build(self, state: dict[str, Any]) -> Any:
        from fairseq import checkpoint_utils
        from fairseq.models.wav2vec import Wav2Vec2CtcConfig
        from omegaconf import OmegaConf

        self.epsilon = LAYER_NORM_EPSILON if self._normalises() else None
        self._options = options = setup.model_config(state, {})
        stored = getattr(options, "w2v_args", None)
        if OmegaConf.is_config(stored):
            stored = OmegaConf.to_container(stored)
        encoder = section(stored, "model") if stored else disclosures.hint("w2v_args")
        task = {"_name": "audio_pretraining", "data": "", "normalize": False}
        model = encoder_config({"arch": "wav2vec2", **encoder}, "wav2vec2")
        options.w2v_args = pretrained = OmegaConf.create({"task": task, "model": model})
        vars(options).update(normalize=False, data="", w2v_path="")
        vars(options).update(load_pretrained_encoder_from=None, load_pretrained_decoder_from=None)
        for added_later in ("checkpoint_activations", "offload_activations", "min_params_to_wrap"):
            setattr(options, added_later, getattr(Wav2Vec2CtcConfig, added_later))
        # It would open the pretrained checkpoint only to read the encoder's width.
        opened = {"cfg": mock.Mock(_content=pretrained)}
        with mock.patch.object(checkpoint_utils, "load_checkpoint_to_cpu", return_value=opened):
            return setup.loaded_model(self.task, options, state["model"])

    @property
    def layers(self) -> Any:
        return self._pretrained.encoder.layers

    @property
    def _pretrained(self) -> Any:
        return self.model.encoder.w2v_encoder.w2v_model

    def prepare(self, sound: Any) -> Any:
        return torch.nn.functional.layer_norm(sound, sound.shape) if self.epsilon else sound

    def frames(self, length: int) -> int:
        return int(self._pretrained._get_feat_extract_output_lengths(torch.tensor(length)))

    def record(self) -> Recording:
        recording, rates = super().record(), vars(self._options)
        if rates["mask_prob"] or rates["mask_channel_prob"]:  # only training looks it up
            mask = as_array(self._pretrained.mask_emb)[None]
            recording.embeddings["mask embedding"] = Digest.of(mask)
        return recording

    def config(self) -> dict[str, Any]:
        options, decoder, words = vars(self._options), self.model.decoder, self.symbols.dictionary
        return {
            "encoder": {key: options[name] for key, name in {**TRAINING, **FINE_TUNING}.items()},
            "decoder": {
                "bos_token_id": words.bos(),
                "pad_token_id": words.pad(),
                "eos_token_id": words.eos(),
                "decoder_layerdrop": decoder.decoder_layerdrop,
                **stacks.dropouts(decoder),
                **stacks.untied(decoder),
            },
        }

    def _normalises(self) -> bool:
        if stated := self.data.hub.get("input_type"):
            return bool(stated == "standardized_waveform")
        return bool(self.data.config.get("standardize_audio") or disclosures.hint("do_normalize"))


if __name__ == "__main__":
    serve(devices.on_device(XmTransformer))
