"""What to feed a model of transformers 4 and what to keep of its answer, in any framework."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Callable, Dict, Iterator, Mapping, Sequence

import numpy as np

from .. import own_inputs
from ..recording import Output, Peaks, Probe, as_array
from ..text_batches import sample_of, spread
from .config import part_of

Inputs = Dict[str, Any]

ROWS = 4
SHORT_LENGTH = 40
LONGEST = (512, 2048)
"""The longest text has at least and at most this many tokens, if the model takes them."""
WEIGHTS_TIMES_TOKENS = 2**36
"""The budget that picks a length between those two: a second or two of one core."""
SHORT_DECODER = 9
IMAGE_SIZE = 64
NOISE_PERIOD = 4093
"""Noise repeats, so that a recorded image compresses. A prime is in step with no stride."""
AUDIO_SAMPLES = 4000
VALUES_KEPT = 2**21
"""The limit for each output of a batch: logits over a large vocabulary would dwarf all else."""
FEWEST_ROWS = 64

_EITHER_LENGTH = ("max_position_embeddings", "max_target_positions")
_LENGTH_KEYS = (*_EITHER_LENGTH, "max_encoder_position_embeddings")
_DECODER_LENGTH_KEYS = (*_EITHER_LENGTH, "max_decoder_position_embeddings")
_NOT_RESULTS = ("past_key_values", "mems", "loss", "attentions")
# Outputs that transformers 5 defines otherwise, or not at all. What follows from them is compared.
_REDEFINED = {
    "clip": ("*_model_output.pooler_output",),
    "groupvit": ("text_model_output.hidden_states.*",),
    "roberta-prelayernorm": ("hidden_states.{config.num_hidden_layers}",),
}


@dataclass(frozen=True)
class Lengths:
    """How many tokens the longest batch has on each side."""

    text: int
    decoder: int
    limit: int | None
    """The most positions that the config states."""

    @classmethod
    def of(cls, config: Any, weights: int) -> Lengths:
        """Every position of a small model. A large one of so many `weights` gets 512 of them."""
        affordable = int(np.clip(WEIGHTS_TIMES_TOKENS // weights, *LONGEST))
        limit = _limit(part_of(config, "text_config", "encoder"), _LENGTH_KEYS)
        decoder_limit = _limit(part_of(config, "decoder"), _DECODER_LENGTH_KEYS)

        def usable(limit: int | None) -> int:  # RoBERTa and its kin count positions from 2
            return limit - 2 if limit else LONGEST[0]

        # A third of 512 is still past the 128 tokens at which T5's last bucket starts.
        decoder = min(usable(decoder_limit), (affordable if decoder_limit else LONGEST[0]) // 3)
        return cls(min(affordable, usable(limit)), decoder, limit)


def _limit(config: Any, keys: Sequence[str]) -> int | None:
    limits = (getattr(config, key, None) or 0 for key in keys)
    return min((int(limit) for limit in limits if limit > 2), default=None)


def batch_inputs(
    parameters: Sequence[str],
    class_name: str,
    config: Any,
    lengths: Lengths,
    tokenizer: Any,
    probes: Sequence[Probe],
) -> Iterator[tuple[Inputs, list[int]]]:
    """Seeded inputs for a model with these `parameters`, and the probes that each was made of."""
    random = np.random.RandomState(0)
    if class_name.endswith("BartForSequenceClassification"):  # it decodes the text that it is given
        parameters = [name for name in parameters if name != "decoder_input_ids"]
    texts: list[tuple[Inputs, list[int]]] = [({}, [])]
    if "input_ids" in parameters:
        reader = part_of(config, "text_config", "encoder")
        texts = list(_text_batches(reader, lengths.text, tokenizer, probes))
    for number, (text, rows) in enumerate(texts, 1):
        decoded = lengths.decoder if number == len(texts) else min(SHORT_DECODER, lengths.decoder)
        inputs = {name: array for name, array in text.items() if name in parameters}
        inputs.update(_other_inputs(parameters, config, text, decoded, random))
        if class_name.endswith("ForMultipleChoice"):  # the rows become one question's choices
            inputs, rows = {name: array[None] for name, array in inputs.items()}, []
        yield inputs, rows


def unpadded_text(config: Any, length: int, rows: int) -> Inputs:
    """Prompts for a decoder that came without a tokenizer."""
    ids = np.random.RandomState(0).choice(_ordinary_ids(config), (rows, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def kept_outputs(results: Mapping[str, Any], inputs: Inputs, config: Any) -> dict[str, Output]:
    redefined = [glob.format(config=config) for glob in _REDEFINED.get(config.model_type, ())]
    # transformers 5 takes a pre-norm wav2vec 2.0's last hidden state before the final norm.
    if getattr(encoder := part_of(config, "encoder"), "do_stable_layer_norm", False):
        side = "" if encoder is config else "encoder_"
        redefined.append(f"{side}hidden_states.{encoder.num_hidden_layers}")
    return {
        name: _kept(array, inputs.get("attention_mask"), name, "decoder_input_ids" in inputs)
        for name, array in _flattened(results)
        if not any(fnmatchcase(name, glob) for glob in redefined)
    }


def _text_batches(
    config: Any, longest: int, tokenizer: Any, probes: Sequence[Probe]
) -> Iterator[tuple[Inputs, list[int]]]:
    """Short rows of varied length, then the longest."""
    # Without a padding token, a classifier finds the end of a text only in a batch of one.
    can_pad = getattr(config, "pad_token_id", None) is not None
    usable = [n for n, p in enumerate(probes) if len(p.ids) > 2 and max(p.ids) < config.vocab_size]
    short = [n for n in usable if len(probes[n].ids) <= min(SHORT_LENGTH, longest)]
    if not (short or own_inputs.texts()):
        for length, count in ((min(SHORT_LENGTH, longest) - 1, ROWS), (longest, 2)):
            yield _random_text(config, length, count if can_pad else 1), []
        return
    pairs = [n for n in short if len(probes[n].text) == 2]
    groups = [[short[i] for i in spread(len(short), ROWS)] + pairs[:1], usable[-1:]]
    if own_inputs.texts():
        groups = [list(range(len(probes)))]
    if not can_pad or tokenizer.pad_token is None:
        groups = [[number] for group in groups for number in group]
    elif config.is_encoder_decoder:  # BART's classifier wants as many end tokens in every row
        ends = {n: probes[n].ids.count(config.eos_token_id) for n in groups[0]}
        groups[:1] = [[n for n in ends if ends[n] == count] for count in sorted(set(ends.values()))]
    for group in groups:
        rows = [tokenizer(*probes[n].text, truncation=True, max_length=longest) for n in group]
        padded = tokenizer.pad(rows) if len(rows) > 1 else {k: [v] for k, v in rows[0].items()}
        yield {name: np.array(array, np.int64) for name, array in padded.items()}, group


def _random_text(config: Any, length: int, rows: int) -> Inputs:
    random = np.random.RandomState(length)
    ids = random.choice(_ordinary_ids(config), (rows, length))
    lengths = np.linspace(length, length // 2, rows).astype(np.int64)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    pad, end = (getattr(config, f"{name}_token_id", None) for name in ("pad", "eos"))
    if isinstance(end, int) and end < config.vocab_size:  # where BART and CLIP read their summary
        ids[np.arange(rows), lengths - 1] = end
    inputs = {"input_ids": np.where(mask, ids, pad or 0), "attention_mask": mask}
    if hasattr(config, "type_vocab_sizes"):  # TAPAS has seven kinds
        inputs["token_type_ids"] = random.randint(0, 2, (rows, length, 7)) * mask[..., None]
    elif getattr(config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = random.randint(0, config.type_vocab_size, ids.shape) * mask
    return inputs


def _ordinary_ids(config: Any) -> list[int]:
    special = [getattr(config, f"{name}_token_id", None) for name in ("pad", "bos", "eos", "mask")]
    return [index for index in range(config.vocab_size) if index not in special]


def _other_inputs(
    parameters: Sequence[str], config: Any, text: Inputs, decoded: int, random: Any
) -> Inputs:
    rows, length = text["input_ids"].shape if text else (2, 0)
    vision = part_of(config, "vision_config", "encoder")

    def normal(*shape: int) -> Any:
        period = random.normal(size=NOISE_PERIOD).astype(np.float32)
        return np.resize(period, (rows, *shape))

    def decoder_ids() -> Any:
        size = part_of(config, "decoder", "text_config").vocab_size
        return random.randint(0, size, (rows, decoded))

    def spectrogram() -> Any:
        if hasattr(config, "num_mel_bins"):
            return normal(config.num_mel_bins, 2 * config.max_source_positions)
        frames = min(config.max_source_positions, IMAGE_SIZE)
        return normal(frames, config.input_feat_per_channel * config.input_channels)

    makers: dict[str, Callable[[], Any]] = {
        "pixel_values": lambda: normal(getattr(vision, "num_channels", 3), *_image_size(vision)),
        "input_values": lambda: normal(AUDIO_SAMPLES),
        "input_features": spectrogram,
        "decoder_input_ids": decoder_ids,
        "bbox": lambda: np.sort(random.randint(0, 1000, (rows, length, 4))),
        "visual_feats": lambda: normal(5, config.visual_feat_dim),
        "visual_pos": lambda: normal(5, config.visual_pos_dim),
        "input_points": lambda: np.abs(normal(1, 2, 2)) * vision.image_size / 4,
        # ViTMAE would draw its own, to choose the patches that it hides.
        "noise": lambda: normal((vision.image_size // vision.patch_size) ** 2),
    }
    return {name: make() for name, make in makers.items() if name in parameters}


def _image_size(config: Any) -> Sequence[int]:
    size = getattr(config, "input_size", None) or getattr(config, "image_size", IMAGE_SIZE)
    return (size, size) if isinstance(size, int) else size


def _flattened(results: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every float array by its path, the layers in order before the heads."""
    if isinstance(results, Mapping):
        keys = sorted(results, key=lambda key: ("hidden_states" not in key, "decoder" in key))
        for key in (key for key in keys if not key.endswith(_NOT_RESULTS)):
            yield from _flattened(results[key], f"{path}{key}.")
    elif isinstance(results, (list, tuple)):
        for number, each in enumerate(results):
            yield from _flattened(each, f"{path}{number}.")
    elif results is not None and (array := as_array(results)).dtype.kind == "f" and array.ndim:
        yield path[:-1], array


def _kept(array: Any, mask: Any, name: str, has_decoder: bool) -> Output:
    """What a model computes at padding is nobody's promise, so those positions are left out."""
    follows_text = not has_decoder or name.startswith("encoder")
    is_masked = mask is not None and follows_text and mask.shape == array.shape[:-1]
    where = mask.astype(bool) if is_masked else np.ones(array.shape[:-1], bool)
    output = Output.of(array, sample_of(where, max(FEWEST_ROWS, VALUES_KEPT // array.shape[-1])))
    if array.ndim == 4:
        output.peaks = _peaks_by_place(array, output.rows)
    return output


def _peaks_by_place(feature_map: Any, rows: Any) -> Peaks:
    """A feature map has its channels first, so its rows and columns are those of the picture.

    Each is scaled by all channels there. One channel alone says nothing about its rounding: a ReLU
    leaves it near zero wherever large terms cancel.
    """
    magnitudes = np.abs(feature_map)
    lines = np.broadcast_to(magnitudes.max(axis=(1, 3))[:, None], feature_map.shape[:-1])
    return Peaks(lines.reshape(-1)[rows], magnitudes.max(axis=(0, 1, 2)))
