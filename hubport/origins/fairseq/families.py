"""Hands a checkpoint to the family that recognises it."""

from pathlib import Path
from typing import Any

from hubport.errors import SourceError
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.fairseq.checkpoint import Checkpoint
from hubport.registry import converters_of, find_converter

_OTHER_KINDS = {
    "a recurrent (LSTM) model": ("lstm",),
    "a convolutional model": ("fconv",),
    "a model of lightweight or dynamic convolutions": ("lightconv",),
    "a model with an encoder or a decoder for each language": ("multilingual_transformer",),
    "a speech-to-text model": ("s2t_", "convtransformer", "xm_transformer", "wav2vec_seq2seq"),
    "a speech-to-speech model": ("s2ut_", "s2spect_"),
    "a text-to-speech model": ("tts_", "tacotron", "fastspeech"),
}
"""By how the names of their architectures start."""


def plan(path: Path, saved: dict[str, Any], draft: Draft) -> Conversion:
    checkpoint = Checkpoint.of(path, saved)
    if isinstance(extra := saved.get("extra_state"), dict) and extra.get("ema"):
        draft.notes.append("The checkpoint's moving average of the weights (EMA) is left out.")
    if converter := find_converter("fairseq", checkpoint):
        return converter.plan(checkpoint, draft)
    name = checkpoint.architecture
    kind = next(
        (f", {kind}" for kind, starts in _OTHER_KINDS.items() if name.startswith(starts)), ""
    )
    raise SourceError(
        f"hubport cannot convert the fairseq architecture {name!r}{kind}",
        hint=f"it converts {', '.join(each.NAME for each in converters_of('fairseq'))}",
    )
