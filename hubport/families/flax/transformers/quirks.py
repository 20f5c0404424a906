"""The families that transformers 4.57 has in Flax, and where each leaves the conventions."""

from functools import partial

import numpy as np

from hubport.sdk import Array, Tensor
from hubport.sdk.transformers.twins import WEIGHT_NORM, Quirks

OUTPUT_LAYERS = (
    *("lm_head.weight", "lm_head.decoder.weight", "generator_lm_head.weight", "proj_out.weight"),
    *("cls.predictions.decoder.weight", "predictions.decoder.weight", "vocab_projector.weight"),
)


def _sinusoids(shape: tuple[int, ...]) -> Tensor:
    """For each position, all sines and then all cosines."""
    positions, width = shape

    def compute() -> Array:
        angles = np.arange(positions)[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
        return np.hstack([np.sin(angles), np.cos(angles[:, : width // 2])]).astype(np.float32)

    return Tensor.computed(shape, np.dtype(np.float32), compute)


_quirks = partial(Quirks, own_output_layers=OUTPUT_LAYERS)

_CONVENTIONAL = """
    albert bart beit bert big_bird blenderbot blenderbot-small bloom clip dinov2 distilbert electra
    encoder-decoder gemma gpt2 gpt_neo gptj longt5 mbart mt5 opt regnet resnet roberta
    roberta-prelayernorm t5 vision-encoder-decoder vision-text-dual-encoder vit xglm xlm-roberta
"""
_NEVER_TIED = _quirks(settings={"tie_word_embeddings": False})
_SINUSOIDAL = _quirks(computed={"*embed_positions.weight": _sinusoids})
_WAVEFORM = _quirks(renames=WEIGHT_NORM)

FAMILIES = dict.fromkeys(_CONVENTIONAL.split(), _quirks()) | {
    "llama": _NEVER_TIED,
    "marian": _SINUSOIDAL,
    "mistral": _NEVER_TIED,
    "pegasus": _SINUSOIDAL,
    "roformer": _SINUSOIDAL,
    "speech-encoder-decoder": _WAVEFORM,
    "wav2vec2": _WAVEFORM,
    "whisper": _quirks(renames={r"^lm_head\.": "proj_out."}),
}

REFUSED = {
    "clip_text_model": "only CLIP with both towers is mapped",
    "clip_vision_model": "only CLIP with both towers is mapped",
}
