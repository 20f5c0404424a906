"""wav2vec 2.0 and its relatives, fed as fairseq's datasets feed them, and run in float64."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import torch

from .. import devices, disclosures, mapped, torch_loading
from ..digests import Digest
from ..recording import FULL_SCALE, Batch, Output, Recording, Speech, Transcript, as_array
from ..serve import serve
from ..wire import SpeechRequest
from . import setup, speech_probes
from .speech_loading import SavedModel

RECOGNITION = "automatic-speech-recognition"
BATCHED = 3
"""So many of the waveforms go as one padded batch, and the others alone."""
LAYER_NORM_EPSILON = 1e-5
"""torch's default, with which fairseq's datasets normalise a waveform."""

TRAINING = {
    "hidden_dropout": "dropout",
    "attention_dropout": "attention_dropout",
    "activation_dropout": "activation_dropout",
    "feat_proj_dropout": "dropout_input",
    "mask_time_prob": "mask_prob",
    "mask_time_length": "mask_length",
    "mask_feature_prob": "mask_channel_prob",
    "mask_feature_length": "mask_channel_length",
}
"""This and the next three tables map keys of config.json to fairseq's options."""
_PRETRAINING = {"layerdrop": "encoder_layerdrop"}
FINE_TUNING = {
    "layerdrop": "layerdrop",
    "final_dropout": "final_dropout",
    "apply_spec_augment": "apply_mask",
}
_CONTRASTIVE_LOSS = {
    "contrastive_logits_temperature": "logit_temp",
    "feat_quantizer_dropout": "dropout_features",
    "num_negatives": "num_negatives",
}


class SpeechModel:
    loader: Callable[[Any], SavedModel] = SavedModel
    masks_frames = False
    """Whether the model shares a padding mask's samples evenly among its frames, as HuBERT does."""

    def __init__(self, request: SpeechRequest) -> None:
        self.fairseq = setup.import_fairseq(request.get("user_dir"))
        self.request = request
        self.saved = saved = self.loader(request)
        self.model = mapped.compute_in(saved.build(), torch.float64)
        self.dictionary = saved.dictionary()
        self.pretrained = self.model.w2v_encoder.w2v_model if saved.is_fine_tuned else self.model
        # HuBERT's dataset treats a waveform alike, but cannot be made without files.
        dataset_class = self.fairseq.data.audio.raw_audio_dataset.RawAudioDataset
        self.dataset = dataset_class(saved.sample_rate, pad=True, normalize=saved.normalize)
        self.frame_width, self.hop = 1, 1
        for block in self.pretrained.feature_extractor.conv_layers:
            self.frame_width += (block[0].kernel_size[0] - 1) * self.hop
            self.hop *= block[0].stride[0]

    def round_weights(self, dtype: str) -> None:
        if getattr(self.model, "blank_weight", 0):  # transformers stores it in the bias
            self.model.w2v_encoder.proj.bias[0] += self.model.blank_weight
            self.model.blank_weight = 0
        torch_loading.round_weights(self.model, dtype)

    def waveforms(self) -> list[Any]:
        return speech_probes.waveforms(self.frame_width, self.hop, self.saved.sample_rate)

    def record(self) -> Recording:
        waveforms, epsilon = self.waveforms(), LAYER_NORM_EPSILON if self.saved.normalize else None
        speech = Speech(self.saved.sample_rate, waveforms, epsilon)
        groups = [list(range(BATCHED)), *([n] for n in range(BATCHED, len(waveforms)))]
        batches = [self._run(speech, probes) for probes in groups]
        if self.request["transcribes"]:
            # Each symbol held for two frames, then again after a blank, in the middle of a word.
            last = len(self.dictionary) - 1
            symbols = range(self.dictionary.unk(), last + 1)
            speech.spellings = [self.decode([last, n, n, 0, n, last]) for n in symbols]
            speech.tokenizer = self._symbols()
        config, embeddings = self.config(), {}
        if config["mask_time_prob"] or config["mask_feature_prob"]:  # only training looks it up
            embeddings["mask embedding"] = Digest.of(as_array(self.pretrained.mask_emb)[None])
        name = f"fairseq {self.fairseq.__version__}"
        return Recording(name, [], batches, speech=speech, config=config, embeddings=embeddings)

    def _special_ids(self) -> dict[str, int]:
        """The blank is fairseq's <s>. transformers calls it <pad>, so the two change names."""
        ids = self.dictionary
        return {"pad_token_id": ids.bos(), "bos_token_id": ids.pad(), "eos_token_id": ids.eos()}

    def _symbols(self) -> dict[str, Any]:
        symbols: dict[str, Any] = {
            **self._special_ids(),
            "unk_token_id": self.dictionary.unk(),
            "vocab_size": len(self.dictionary),
            "clean_up_tokenization_spaces": False,
        }
        if self.saved.post_process == "letter" and "|" in self.dictionary:
            symbols["word_delimiter_token_id"] = self.dictionary.index("|")
        return symbols

    def config(self) -> dict[str, Any]:
        keys = {**TRAINING, **(FINE_TUNING if self.saved.is_fine_tuned else _PRETRAINING)}
        if self.request["task"] is None:
            keys.update(_CONTRASTIVE_LOSS)
        options = self.saved.training_options()
        config = {key: options[option] for key, option in keys.items()}
        if self.request["task"] == RECOGNITION:
            config.update(self._special_ids(), ctc_zero_infinity=self.saved.zero_infinity)
        return config

    def _run(self, speech: Speech, probes: list[int]) -> Batch:
        source, padding = self._collate([speech.waveforms[probe] for probe in probes])
        inputs = {"input_values": as_array(source)}
        frames = np.arange(self._frame_count(source.shape[1]))
        counts = [len(frames)] * len(probes)
        if self.request["masks_padding"]:
            inputs["attention_mask"] = as_array(~padding).astype(np.int32)
            counts = [self._frame_count(len(speech.waveforms[probe])) for probe in probes]
        is_real = frames < np.array(counts)[:, None]
        padding = self._padding_for_model(padding, is_real)

        if self.request["task"] is None and len(probes) == 1 and self.model.mask_prob:
            inputs["mask_time_indices"] = frames[None] % 5 == 2
        with _states_of(self.pretrained.encoder) as states, staying_in_float64():
            heads = self.forward(source.double(), padding, inputs.get("mask_time_indices"))
        results = {**{f"hidden_states.{n}": state for n, state in enumerate(states)}, **heads}
        outputs = {name: Output.of(values.float(), is_real) for name, values in results.items()}
        if self.request["transcribes"]:
            paths = heads["logits"].argmax(dim=-1).tolist()
            speech.transcripts += [self.decode(path[:n]) for path, n in zip(paths, counts)]
        return Batch(inputs, outputs, probes)

    def _collate(self, waveforms: list[Any]) -> tuple[Any, Any]:
        sounds = (torch.from_numpy(samples / FULL_SCALE).float() for samples in waveforms)
        sources = (self.dataset.postprocess(sound, self.saved.sample_rate) for sound in sounds)
        batch = self.dataset.collater([{"id": n, "source": s} for n, s in enumerate(sources)])
        inputs = devices.beside(batch["net_input"], self.model)
        return inputs["source"], inputs["padding_mask"]

    def _frame_count(self, samples: int) -> int:
        return (samples - self.frame_width) // self.hop + 1

    def _padding_for_model(self, padding: Any, is_real: Any) -> Any:
        if is_real.all():
            return None
        if not self.masks_frames:
            return padding
        # Such a model attends to a frame or two of padding. Given one entry for each frame, it
        # hears a recording as it does without a batch.
        disclosures.patch("the model is given a padding mask of exactly the recording's frames")
        return devices.tensor(~is_real, self.model)

    def forward(self, source: Any, padding: Any, masked: Any) -> dict[str, Any]:
        if self.request["task"] == RECOGNITION:
            result = self.model(source=source, padding_mask=padding)
            return {"logits": self.model.get_logits(result).transpose(0, 1)}
        options = {"padding_mask": padding, "features_only": True, "mask": masked is not None}
        if masked is not None:
            options["mask_indices"] = devices.tensor(masked, self.model)
        result = self.pretrained(source, **options)
        if self.request["task"] is not None:
            return {"last_hidden_state": result["x"]}
        codes = self.model.quantizer(result["features"])["x"]
        return {
            "projected_quantized_states": self.model.project_q(codes),
            "projected_states": self.model.final_proj(result["x"]),
        }

    def decode(self, path: list[int]) -> Transcript:
        """As fairseq's CTC criterion decodes to count word errors."""
        units = torch.unique_consecutive(torch.tensor(path))
        line = self.dictionary.string(units[units != self.dictionary.bos()].tolist())
        text = self.fairseq.data.data_utils.post_process(line, self.saved.post_process)
        return Transcript(path, " ".join(text.split()))


def staying_in_float64() -> Any:
    """fairseq calls `float()` around norms and GELU, to lift them out of half precision."""
    disclosures.patch("norms and GELU stay in float64, where fairseq would cast to float32")
    return mock.patch.object(torch.Tensor, "float", torch.Tensor.double)


@contextmanager
def _states_of(encoder: Any) -> Iterator[list[Any]]:
    """The input of each layer, then the encoder's output, in a list that is ready on leaving."""
    states: list[Any] = []
    with ExitStack() as hooks:
        for layer in encoder.layers:
            hook = layer.register_forward_pre_hook(lambda _, x: states.append(x[0].transpose(0, 1)))
            hooks.enter_context(hook)
        hooks.enter_context(encoder.register_forward_hook(lambda *call: states.append(call[-1][0])))
        yield states
    # Inside, the encoder pads the frames to `required_seq_len_multiple`.
    states[:] = [state[:, : states[-1].shape[1]] for state in states]
    if encoder.layer_norm_first:  # transformers 4 lists it after the closing norm, and 5 before
        states.pop()


if __name__ == "__main__":
    serve(devices.on_device(SpeechModel))
