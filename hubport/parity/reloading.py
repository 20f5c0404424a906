"""The model after `save_pretrained` and a reload, as every user who fine-tunes it will have it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from hubport import private
from hubport.formats.tensor import Array
from hubport.parity.converted import ConvertedModel, load
from hubport.parity.findings import Findings
from hubport.parity.loss import as_tensors
from hubport.parity.no_code import AS_DATA
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.processors import load_processor
from hubport.parity.saving import NAME, lack_of_room, with_room_to_save
from hubport.parity.target import TARGET_FOLDER
from hubport.reference.workers.recording import Probe, Recording, Speech

CHANGES_SHOWN = 3
FEWEST_TOKENS = 12
LONGEST_PROBE = 200
LARGE_VOCABULARY = 100_000
TOKENIZER_SETTINGS = (
    *("model_max_length", "model_input_names", "padding_side", "truncation_side"),
    "special_tokens_map",
)
_BOOKKEEPING = frozenset(
    {"_name_or_path", "_commit_hash", "_from_model_config", "transformers_version"}
    | {"processor_class", "_processor_class"}
)


def compare_reloaded(model: ConvertedModel, recording: Recording) -> Findings:
    with model.uncorrected():
        compare = partial(_compare, model, recording)
        findings = with_room_to_save(model.module, model.folder, compare, is_mapped=model.is_mapped)
    if findings.passed or not recording.is_same_class or model.target.overridden:
        return findings
    # The class is the source's own, and earlier stages have shown that its config is too.
    warning = (
        "transformers does not give this model back as it was after save_pretrained "
        f"({findings.checks[0].detail}). Check a fine-tuned copy after reloading it."
    )
    return Findings(warnings=[warning])


def _compare(
    model: ConvertedModel, recording: Recording, folder: Path, is_mapped: bool
) -> Findings:
    module = model.module
    module.config.save_pretrained(folder)  # AutoTokenizer reads it
    if changes := list(_processor_changes(model, recording, folder)):
        return _found(changes)
    if lack := lack_of_room(module, folder):
        return lack
    module.save_pretrained(folder)
    inputs = _one_short_row(model.inputs_of(recording.batches[0], recording))
    changes, drift = _reload(model, inputs, folder, is_mapped=is_mapped)
    unsaved = sorted(private.unsaved_tensors(module))
    if not (changes and unsaved):
        return _found(changes)
    with private.saving_every_tensor(module):
        module.save_pretrained(folder)
    changes, _ = _reload(model, inputs, folder, is_mapped=is_mapped)
    findings = _found(changes, "with a remedy, as the class leaves out tensors")
    findings.warnings.append(
        f"After save_pretrained and a reload, the outputs of {type(module).__name__} are off by "
        f"{drift:.2g} of their scale, because it does not save {' and '.join(unsaved)}. "
        "Set model._keys_to_ignore_on_save = set() after loading."
    )
    return findings


def _found(changes: list[str], how: str = "") -> Findings:
    detail = f"changed: {'; '.join(changes[:CHANGES_SHOWN])}" if changes else f"unchanged {how}"
    return Findings.of(NAME, not changes, detail.strip())


def _reload(
    model: ConvertedModel, inputs: Mapping[str, Array], folder: Path, *, is_mapped: bool
) -> tuple[list[str], float]:
    """What changed, and how far the outputs moved relative to their scale."""
    before = model.module
    after, _ = load(getattr(transformers, model.target.auto_class), folder, is_mapped=is_mapped)
    after.to(before.device)
    drift = max(map(_distance, _outputs(before, inputs), _outputs(after, inputs)))
    changes = [
        *_changed_tensors(before.state_dict(), after.state_dict()),
        *_changed_settings("config", before.config, after.config),
    ]
    if before.can_generate():
        configs = before.generation_config, after.generation_config
        changes += _changed_settings("generation config", *configs)
    if not drift <= RELATIVE_TOLERANCE:
        changes.append(f"the outputs, by {drift:.1e} of their scale")
    return changes, drift


def _changed_tensors(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """A table that the class computes anew may differ in its last digits."""
    yield from sorted(before.keys() ^ after.keys())
    for name, tensor in before.items():
        if name in after and not _distance(tensor, after[name]) <= RELATIVE_TOLERANCE:
            yield name


def _distance(before: torch.Tensor, after: torch.Tensor) -> float:
    """Relative to each value, or to the median: a barred logit is huge, and must set no scale."""
    after = after.to(before.device)
    if torch.equal(before, after):
        return 0.0
    if before.shape != after.shape:
        return float("inf")
    before, after = before.float().nan_to_num(), after.float().nan_to_num()
    scale = before.abs().clamp(min=max(1.0, float(before.abs().median())))
    return float(((before - after).abs() / scale).max())


def _outputs(module: Any, inputs: Mapping[str, Array]) -> list[torch.Tensor]:
    """A vocabulary's projection, which would take most of the time, sees only the last position."""
    with torch.no_grad(), ExitStack() as hooks:
        if isinstance(projection := module.get_output_embeddings(), torch.nn.Linear):
            hooks.enter_context(
                projection.register_forward_pre_hook(lambda _, x: x[0][..., -1:, :])
            )
        results = module(**as_tensors(inputs, module), return_dict=True)
    return [value for value in results.values() if torch.is_tensor(value)]


def _one_short_row(inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Both models get the same, so a text may lose its padding, which saves most of the time."""
    mask = inputs.get("attention_mask")
    if mask is None or mask.ndim != 2 or any(a.shape != mask.shape for a in inputs.values()):
        return {name: array[:1] for name, array in inputs.items()}
    row = mask.sum(axis=1).argmin()
    length = max(FEWEST_TOKENS, np.flatnonzero(mask[row]).max(initial=0) + 1)
    return {name: array[[row], :length] for name, array in inputs.items()}


def _processor_changes(model: ConvertedModel, recording: Recording, folder: Path) -> Iterator[str]:
    """Save to `folder` whatever the earlier stages used to prepare inputs, and load it again."""
    if recording.probes:
        yield from _tokenizer_changes("tokenizer", model.tokenizer, recording.probes, folder)
    if recording.target_probes:
        tokenizer, probes = model.load_target_tokenizer()[0], recording.target_probes
        yield from _tokenizer_changes("target tokenizer", tokenizer, probes, folder / TARGET_FOLDER)
    if media := recording.images or recording.sounds or recording.speech:
        before = load_processor(model.folder, media)
        before.save_pretrained(folder)
        after = load_processor(folder, media)
        parts = [getattr(each, "feature_extractor", each) for each in (before, after)]
        yield from _changed_settings("processor", *parts)
        paths = [each.path for each in media.spellings] if isinstance(media, Speech) else []
        if paths and before.batch_decode(paths) != after.batch_decode(paths):
            yield "the tokenizer's decoding"


def _changed_settings(name: str, before: Any, after: Any) -> list[str]:
    return [f"the {name}'s {key}" for key in _changed_keys(before.to_dict(), after.to_dict())]


def _changed_keys(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> Iterator[str]:
    for key in sorted({*before, *after} - _BOOKKEEPING, key=str):
        ours, theirs = before.get(key), after.get(key)
        if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
            yield from (f"{key}.{inner}" for inner in _changed_keys(ours, theirs))
        elif _listed(ours) != _listed(theirs):
            yield str(key)


def _listed(value: Any) -> Any:
    """JSON has no tuples."""
    return [*map(_listed, value)] if isinstance(value, list | tuple) else value


def _tokenizer_changes(name: str, before: Any, probes: Sequence[Probe], folder: Path) -> list[str]:
    before.save_pretrained(folder)
    texts = [probe.text for probe in probes if len(probe.ids) <= LONGEST_PROBE]
    if type(before) is transformers.PreTrainedTokenizerFast and len(before) > LARGE_VOCABULARY:
        # This class writes and reads tokenizer.json as it stands, and parsing a large one takes
        # seconds. So only the class and the settings that it comes back with are compared.
        tokenizers.Tokenizer(tokenizers.models.BPE()).save(str(folder / "tokenizer.json"))
        texts = []
    after = transformers.AutoTokenizer.from_pretrained(folder, **AS_DATA)
    behaviours = (_behaviour(tokenizer, texts) for tokenizer in (before, after))
    return [f"the {name}'s {key}" for key in _changed_keys(*behaviours)]


def _behaviour(tokenizer: Any, texts: Sequence[Sequence[str]]) -> dict[str, Any]:
    encoded = [dict(tokenizer(*text, verbose=False)) for text in texts]
    return {
        "class": type(tokenizer),
        "ids": encoded,
        "decoding": [tokenizer.decode(each["input_ids"]) for each in encoded],
        **{key: getattr(tokenizer, key) for key in TOKENIZER_SETTINGS},
    }
