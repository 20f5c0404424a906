"""What `save_pretrained` and a reload change in a folder's tokenizers and processors."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tokenizers
import transformers

from hubport.parity.converted import ConvertedModel
from hubport.parity.no_code import AS_DATA
from hubport.parity.processors import load_processor
from hubport.parity.target import TARGET_FOLDER
from hubport.reference.workers.recording import Probe, Recording, Speech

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


def processor_changes(model: ConvertedModel, recording: Recording, folder: Path) -> Iterator[str]:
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
        yield from changed_settings("processor", *parts)
        paths = [each.path for each in media.spellings] if isinstance(media, Speech) else []
        if paths and before.batch_decode(paths) != after.batch_decode(paths):
            yield "the tokenizer's decoding"


def changed_settings(name: str, before: Any, after: Any) -> list[str]:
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
