"""The converted folder, loaded as any user loads it and run on the original's inputs."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from hubport import private
from hubport.formats.tensor import Array
from hubport.parity import memory
from hubport.parity.corrections import correct
from hubport.parity.findings import Findings
from hubport.parity.no_code import AS_DATA
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.processors import with_processed_inputs
from hubport.parity.rounding import nudged, widened
from hubport.parity.target import TARGET_FOLDER, Aliases, Target
from hubport.parity.token_ids import ids_of
from hubport.reference.workers import devices, mapped
from hubport.reference.workers.devices import Device, Result
from hubport.reference.workers.recording import CONTACTS, Batch, Output, Probe, Recording, as_array

NAMES_SHOWN = 4
BARRED_BELOW = 40
"""So far below the best logit, a million aliases together take no share that float32 can show."""
_FROM_TOKENIZER = ("input_ids", "attention_mask", "token_type_ids")
_OVER_VOCABULARY = ("logits", "prediction_logits")


class ConvertedModel:
    def __init__(self, folder: Path, target: Target) -> None:
        self.folder = folder
        self.target = target
        self.is_mapped = memory.is_too_large(folder)
        self._load()
        self.own_dtype: torch.dtype = (
            self.module.config.dtype if self.is_mapped else self.module.dtype
        )
        """The dtype that a user gets who names none. `module` always computes in float32."""
        if self.own_dtype != torch.float32:
            del self.module, self._corrected
            self._load(dtype=torch.float32)

    def _load(self, **options: Any) -> None:
        auto_class = getattr(transformers, self.target.auto_class)
        model, self._loading = load(auto_class, self.folder, is_mapped=self.is_mapped, **options)
        self.module = model.eval()
        self._corrected = correct(self.module, self.target.corrections)
        # Searches are proved with the original's settings. The user's have a check of their own.
        self.own_generation: Any = copy.deepcopy(getattr(model, "generation_config", None))
        for key, (_, replaced) in self.target.generation.items():
            setattr(model.generation_config, key, replaced)

    @contextmanager
    def uncorrected(self) -> Iterator[None]:
        """Meanwhile, `module` is its class as it is, without the target's corrections."""
        self._corrected.close()
        try:
            yield
        finally:
            self._corrected = correct(self.module, self.target.corrections)

    def in_own_dtype(self) -> "ConvertedModel":
        """A second model, loaded without naming a dtype, on this one's device if it fits there."""
        twin = copy.copy(self)
        twin._load()
        if not self.is_mapped:
            twin.module.to(self.module.device)
        return twin

    def on(self, device: Device, compute: Callable[[], Result]) -> Result:
        return device.run(self.module, compute)

    @cached_property
    def tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self.folder, **AS_DATA)

    def tokenizes_alike(self, probe: Probe) -> bool:
        return ids_of(self.tokenizer, probe, self.target.aliases) == probe.ids

    def inputs_of(self, batch: Batch, recording: Recording) -> dict[str, Array]:
        """What a user would feed the model for this batch: its texts go through the tokenizer.

        That does its own padding and truncation, and an input that it leaves out stays out.
        """
        inputs = with_processed_inputs(batch, recording, self.folder).inputs
        if recording.speech or not (recording.probes and batch.probes):
            return inputs
        width, rows = inputs["input_ids"].shape[1], []
        for row, probe in enumerate(recording.probes[number] for number in batch.probes):
            # GPT-2 has no padding token, and is not asked for one where a row needs none.
            pads = "max_length" if len(probe.ids) < width else False
            encoded = self.tokenizer(*probe.text, padding=pads, truncation=True, max_length=width)
            if not self.tokenizes_alike(probe):
                # That is reported already. With the original's row, the model is still judged.
                theirs = {name: array[row] for name, array in inputs.items()}
                encoded = {name: theirs.get(name, np.zeros(width, np.int64)) for name in encoded}
            rows.append(encoded)
        made = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        if recording.format_version == 1:  # which took the original's for an input left out
            return {name: made.get(name, array) for name, array in inputs.items()}
        return {name: array for name, array in inputs.items() if name not in _FROM_TOKENIZER} | made

    def load_target_tokenizer(self) -> tuple[Any, Aliases | None]:
        folder = self.folder / TARGET_FOLDER
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **AS_DATA)
        return tokenizer, self.target.target_aliases

    def check_loading(self) -> Findings:
        """transformers fills a missing tensor at random and carries on. Here that fails."""
        faults = {kind: sorted(map(str, names)) for kind, names in self._loading.items()}
        faults["missing_keys"] = self._not_absent(faults["missing_keys"])
        faults["architectures in config.json"] = [*self._unfit_class()]
        unused = faults.pop("unexpected_keys") if self.target.is_audit else []
        detail = "; ".join(
            f"{kind.replace('_', ' ')}: {', '.join(names[:NAMES_SHOWN])}"
            for kind, names in faults.items()
            if names
        )
        agreement = "none missing" if unused else "none missing, none left over"
        findings = Findings.of("weights", not detail, detail or agreement)
        if modules := sorted({name.rpartition(".")[0] or name for name in unused}):
            shown = ", ".join(modules[:NAMES_SHOWN]) + (" and more" * (len(modules) > NAMES_SHOWN))
            findings.notes.append(f"{type(self.module).__name__} does not use the port's {shown}.")
        return findings

    def _unfit_class(self) -> Iterator[str]:
        """A pipeline builds the class that the config names first, whichever is compared here."""
        config, compared = self.module.config, type(self.module).__name__
        name = next(iter(config.architectures or ()), compared)
        if name.removeprefix("TF") == compared:
            return
        named = getattr(transformers, name, None)
        if getattr(named, "config_class", None) is not type(config):
            yield f"{name} is no class of this kind of model"
            return
        _, loading = load(named, self.folder, is_mapped=self.is_mapped)
        if lacking := self._not_absent(loading["missing_keys"]):
            yield f"{name} would fill {lacking[0]} at random"
        unused = tuple(loading["unexpected_keys"])
        # One of the two may name a tensor with the scope of the base model, and the other without.
        for key in sorted(self._loading["unexpected_keys"]) if self.target.is_audit else ():
            if not any(each.endswith(key) or key.endswith(each) for each in unused):
                yield f"{name} uses {key}, with which nothing of the original is compared"
                return

    def _not_absent(self, missing: Collection[str]) -> list[str]:
        absent = tuple(f"{module}." for module in self.target.absent_modules)
        return sorted(name for name in missing if not name.startswith(absent))

    def run(
        self, inputs: Mapping[str, Array], wanted: Mapping[str, Output], dtype: str, nudge: int = 0
    ) -> dict[str, Array]:
        """Compute the same rows of the same outputs as the original recorded."""
        tensors = {name: devices.tensor(array, self.module) for name, array in inputs.items()}
        floats = (name for name, tensor in tensors.items() if tensor.is_floating_point())
        tensors |= {name: tensors[name].to(getattr(torch, dtype)) for name in floats}
        with (
            widened(self.module) if dtype == "float64" else nullcontext(),
            nudged(self.module, nudge) if nudge else nullcontext(),
            torch.no_grad(),
            self._logits_only_at(_positions_to_project(wanted)) as sampled,
        ):
            results = self.module(**tensors, output_hidden_states=True, return_dict=True)
            if CONTACTS in wanted:
                results[CONTACTS] = self._contacts(tensors)
        values = {}
        for name, output in wanted.items():
            result = _pick(results, name)
            array = as_array(result.float() if result.itemsize < 4 else result)
            is_scores = name in _OVER_VOCABULARY and array.ndim == len(output.shape) == 3
            if is_scores and (sampled or array.shape[:-1] == output.shape[:-1]):
                rows = array[0] if sampled else array.reshape(-1, array.shape[-1])[output.rows]
                values[name] = output.cut(self._without_aliases(name, rows, output.shape[-1]))
            elif array.shape == output.shape:
                values[name] = output.cut(Output.of(array).values[output.rows])
            else:
                raise ValueError(f"{name} has shape {array.shape}; the original has {output.shape}")
        return values

    def _contacts(self, inputs: Mapping[str, torch.Tensor]) -> Any:
        """They are made of the attention weights, which only the eager implementation returns."""
        usual = private.attention_implementation(self.module.config)
        self.module.set_attn_implementation("eager")
        try:
            return self.module.predict_contacts(inputs["input_ids"], inputs["attention_mask"])
        finally:
            self.module.set_attn_implementation(usual)

    @contextmanager
    def _logits_only_at(self, positions: Array | None) -> Iterator[list[bool]]:
        """Have a vocabulary projection see only the recorded positions: it dwarfs all else.

        The list stays empty unless it did. MobileBERT has a projection and never calls it.
        """
        sampled: list[bool] = []
        projection = self.module.get_output_embeddings()
        if positions is None or not isinstance(projection, torch.nn.Linear):
            yield sampled
            return
        rows = devices.tensor(positions, self.module)

        def sample(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
            sampled.append(True)
            return inputs[0].flatten(0, -2)[None, rows]

        with projection.register_forward_pre_hook(sample):
            yield sampled

    def _without_aliases(self, name: str, logits: Array, width: int) -> Array:
        may_be_wider = self.target.aliases or self.target.has_extra_logits
        if logits.shape[-1] == width:
            return logits
        if logits.shape[-1] < width or not may_be_wider:
            raise ValueError(f"{name} has {logits.shape[-1]} columns; the original has {width}")
        own, extra = logits[:, :width], logits[:, width:]
        # Half precision rounds too coarsely for what follows, and NaN has a check of its own.
        if self.module.dtype.itemsize < torch.float32.itemsize or np.isnan(own).any():
            return own
        # Where the class has no bias to bar it with, an alias equals <unk> but for rounding.
        limit = own.max(axis=-1, keepdims=True)
        rounding = RELATIVE_TOLERANCE * max(1.0, float(np.abs(own).max()))
        if np.any(extra > limit + rounding):
            raise ValueError("an alias of the unknown token wins a prediction")
        if aliases := self.target.target_aliases or self.target.aliases:
            is_copy = np.abs(extra - own[:, [aliases.unk]]) <= rounding
            if not np.all(is_copy | (extra < limit - BARRED_BELOW)):
                raise ValueError("an alias of the unknown token is neither barred nor equal to it")
        return own


def load(model_class: Any, folder: Path, *, is_mapped: bool, **options: Any) -> tuple[Any, Any]:
    """The model, and what transformers says of its loading. Half precision is mapped as it is."""
    options |= {"use_safetensors": True, "output_loading_info": True, **AS_DATA}
    model, loading = mapped.from_pretrained(model_class, folder, is_mapped=is_mapped, **options)
    if is_mapped and model.config.dtype == torch.float32:
        mapped.Stream(model, memory.new_spill())
    return model, loading


def _positions_to_project(wanted: Mapping[str, Output]) -> Array | None:
    """Where the scores over the vocabulary are needed, or None if that may be anywhere."""
    if all(name.startswith("hidden_states.") for name in wanted):
        return np.empty(0, np.int64)
    scores = [wanted[name] for name in _OVER_VOCABULARY if name in wanted]
    return scores[0].rows if len(scores) == 1 and len(scores[0].shape) == 3 else None


def _pick(results: Any, path: str) -> Any:
    for key in path.split("."):
        if key.isdigit() and int(key) >= len(results):
            raise ValueError(f"the original has {path}, and the converted model has fewer layers")
        results = results[int(key) if key.isdigit() else key]
    return results
