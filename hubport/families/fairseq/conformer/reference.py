"""The wav2vec 2.0 conformer in fairseq."""

from __future__ import annotations

from typing import Any

from hubport.reference.workers import devices
from hubport.reference.workers.fairseq.speech import SpeechModel
from hubport.reference.workers.kit import serve


class Conformer(SpeechModel):
    def config(self) -> dict[str, Any]:
        """The layers take some rates from other options than those of that name."""
        config, layer = super().config(), self.pretrained.encoder.layers[0]
        modules = {
            "attention_dropout": layer.self_attn.dropout,
            "activation_dropout": layer.ffn1.dropout1,
            "conformer_conv_dropout": layer.conv_module.dropout,
        }
        return {**config, **{key: module.p for key, module in modules.items()}}


if __name__ == "__main__":
    serve(devices.on_device(Conformer))
