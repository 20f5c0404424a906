"""HuBERT in fairseq, with the batch norm that was added to it after 0.12.2."""

from typing import Any

from torch import nn

from hubport.reference.workers import devices
from hubport.reference.workers.fairseq.speech import SpeechModel
from hubport.reference.workers.fairseq.speech_loading import SavedModel
from hubport.reference.workers.kit import disclosures, serve


class SavedHubert(SavedModel):
    def complete(self, pretrained: Any) -> None:
        convolution, *rest = pretrained.encoder.pos_conv
        if self.encoder.get("conv_pos_batch_norm") and isinstance(convolution, nn.Conv1d):
            disclosures.patch("the batch norm before the position convolution is reimplemented")
            pretrained.encoder.pos_conv = nn.Sequential(
                nn.BatchNorm1d(convolution.in_channels),
                nn.utils.remove_weight_norm(convolution),
                *rest,
            )


class Hubert(SpeechModel):
    loader = SavedHubert
    masks_frames = True


if __name__ == "__main__":
    serve(devices.on_device(Hubert))
