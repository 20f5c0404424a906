"""`--texts`: the user's own texts, sounds or pictures, as trials for the reference."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hubport.errors import SourceError, UsageError
from hubport.formats.tensor import Array
from hubport.output import Output
from hubport.reference.workers.recording import FULL_SCALE, Recording
from hubport.reference.workers.wire import Trial
from hubport.scratch import scratch_folder
from hubport.tokenization.text import read_text

MOST_INPUTS = 1000
CHARACTERS_PER_TEXT = 250
"""A trial of longer texts holds fewer, as each is padded to the longest."""
SECONDS = (0.1, 30)
"""The shortest sound that has a frame, and how much of a long one is heard."""
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_GENERATORS = ("Seq2SeqLM", "CausalLM")


@contextmanager
def trials_for(output: Output) -> Iterator[Mapping[str, Trial]]:
    """Each by a name: that of its file, for a sound or a picture."""
    if (path := output.recipe.texts) is None:
        yield {}
        return
    if not output.library.texts_at_once:
        raise UsageError("--texts does not apply to a bundle, which has inputs of its own")
    files = output.companion_files
    processor = next((json.loads(files[n]) for n in _PROCESSOR_FILES if n in files), None)
    if path.is_dir() != (processor is not None):
        wanted = "a file of texts" if path.is_dir() else "a folder of sounds or pictures"
        raise UsageError(f"for this model, --texts takes {wanted}, and {path} is none")
    if processor is None:
        yield _text_trials(path, output)
        return
    rate = processor.get("feature_extractor", processor).get("sampling_rate")
    with scratch_folder("hubport-inputs-") as scratch:
        trials: dict[str, Trial] = {}
        for number, file in enumerate(_files_in(path)):
            np.save(
                saved := scratch / f"{number}.npy", _sound(file, rate) if rate else _picture(file)
            )
            trials[file.relative_to(path).as_posix()] = {"signal": saved}
        yield trials


def check_tried(trials: Mapping[str, Trial], recording: Recording) -> None:
    """A reference that makes its inputs in a way of its own would pass on those, and not say so."""
    for name, trial in trials.items():
        made = recording.trials[name]
        given = {part for text in trial.get("texts", ()) for part in text}
        tried = {part for probe in made.probes for part in probe.text}
        if not (given & tried if given else made.speech or made.sounds or made.images):
            raise UsageError("the reference of this model cannot run --texts; leave it out")


def read_texts(path: Path) -> list[list[str]]:
    """A text on each line, or JSON on each: a text, a list of one or two, or an object of them."""
    try:
        lines = {n: line for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    except SourceError as error:
        raise UsageError(f"--texts: {error.message}", hint=error.hint) from None
    _check_count(len(lines), path, "texts")
    if path.suffix in (".jsonl", ".ndjson", ".json") or all(map(_is_pair, lines.values())):
        return [_parsed(line, f"{path}, line {number}") for number, line in lines.items()]
    return [[line] for line in lines.values()]


def _text_trials(path: Path, output: Output) -> dict[str, Trial]:
    texts, most = read_texts(path), output.library.texts_at_once
    if "tokenizer_config.json" not in output.companion_files:
        raise UsageError("--texts needs a tokenizer, and this model is converted without one")
    if output.conversion.target.auto_class.endswith(_GENERATORS) and max(map(len, texts)) > 1:
        raise UsageError(f"{path} holds pairs, and this model generates from one text")
    groups: list[list[list[str]]] = [[]]
    for text in texts:
        longest = max(len("".join(each)) for each in (*groups[-1], text))
        if groups[-1] and len(groups[-1]) >= most * min(1, CHARACTERS_PER_TEXT / longest):
            groups.append([])
        groups[-1].append(text)
    return {str(number): {"texts": group} for number, group in enumerate(groups)}


def _is_pair(line: str) -> bool:
    try:
        return len(_parsed(line, "")) == 2
    except UsageError:
        return False


def _parsed(line: str, place: str) -> list[str]:
    try:
        value: Any = json.loads(line)
    except (ValueError, RecursionError):
        raise UsageError(f"{place}: not JSON", hint="plain texts go in a .txt file") from None
    if isinstance(value, dict):  # a dataset's row, whose numbers are ids and labels
        named = [value[key] for key in ("text", "text_pair") if key in value]
        value = named or [each for each in value.values() if isinstance(each, str)]
    match value:
        case str(text) | [str(text)] if text.strip():
            return [text]
        case [str(first), str(second)] if first.strip() and second.strip():
            return [first, second]
    raise UsageError(
        f"{place}: expected one text or two", hint='write a pair as ["first", "second"]'
    )


def _files_in(folder: Path) -> list[Path]:
    """Without hidden files, and without the transcripts or labels that often lie beside them."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
        if path.suffix.lower() not in (".txt", ".csv", ".tsv", ".json", ".jsonl", ".md", ".db")
    ]
    _check_count(len(files), folder, "sounds or pictures")
    return files


def _check_count(found: int, path: Path, what: str) -> None:
    if not 0 < found <= MOST_INPUTS:
        raise UsageError(f"--texts takes from 1 to {MOST_INPUTS:,} {what}; {path} holds {found:,}")


def _sound(path: Path, rate: int) -> Array:
    """In one channel of 16-bit samples, at the model's `rate`."""
    import soundfile
    from scipy.signal import resample_poly

    try:
        with soundfile.SoundFile(path) as file:
            channels = file.read(SECONDS[1] * file.samplerate, always_2d=True)
            sound = resample_poly(channels.mean(axis=1), rate, file.samplerate)
    except (soundfile.LibsndfileError, ValueError):
        raise UsageError(
            f"--texts: {path} is no sound", hint="give WAV, FLAC, Ogg or MP3"
        ) from None
    if len(sound) < SECONDS[0] * rate:
        raise UsageError(f"--texts: {path} is shorter than {SECONDS[0]} s")
    samples: Array = np.clip(np.rint(sound * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
    return samples.astype(np.int16)


def _picture(path: Path) -> Array:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    except (OSError, Image.DecompressionBombError):
        raise UsageError(f"--texts: {path} is no picture that Pillow reads") from None
