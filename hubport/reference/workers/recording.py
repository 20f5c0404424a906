"""What a worker hands back: the original's token ids, inputs and outputs."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from .adapters import Adapter
from .digests import Digest
from .disclosures import Disclosures
from .images import Images, Sounds
from .losses import Loss
from .packing import pack, packable, unpack
from .searches import Search
from .vocabulary import Vocabulary

FORMAT_VERSION = 2

CONTACTS = "contacts"
"""The output that no forward pass has: what a protein model's `predict_contacts` returns."""
FULL_SCALE = 32768
"""The 16-bit sample that stands for 1.0."""


def as_array(value: Any) -> Any:
    """Return an array, or a framework's tensor on any device, as a NumPy array."""
    value = value.widened() if hasattr(value, "widened") else value  # see `mapped`
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


@dataclass
class Probe:
    """One text, or a pair, as the original tokenizes it."""

    text: list[str]
    ids: list[int]
    pieces: list[str] | None = None


@dataclass
class Generation:
    """What the original generates greedily from one of the probes."""

    probe: int
    limit: int
    """The most new tokens that it was allowed, before the closing symbol that is then forced."""
    ids: list[int]
    """The new tokens, with the closing symbol only where the model chose it."""
    words: list[int]
    """Those of `ids` that stand for text, then a sample of the dictionary."""
    text: str
    """`words` as the original decodes them."""


@dataclass
class Transcript:
    """A symbol for each frame, and the words that the original decodes from them."""

    path: list[int]
    text: str


@dataclass
class Speech:
    """The sounds that the original was given, and what it made of them if it transcribes."""

    sampling_rate: int
    waveforms: list[Any]
    """16-bit samples."""
    epsilon: float | None
    """What the original adds to a waveform's variance, if it normalises."""
    transcripts: list[Transcript] = field(default_factory=list)
    """The greedy one of each waveform."""
    spellings: list[Transcript] = field(default_factory=list)
    """Made-up paths that go through the whole vocabulary."""
    tokenizer: dict[str, Any] = field(default_factory=dict)
    """What the dictionary says of its symbols, under the names of a CTC tokenizer's attributes."""

    def packed(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {f"waveforms/{n}": samples for n, samples in enumerate(self.waveforms)}
        return {**asdict(self), "waveforms": list(arrays)}, arrays

    @classmethod
    def unpacked(cls, index: Mapping[str, Any], arrays: Mapping[str, Any]) -> Speech:
        return cls(
            index["sampling_rate"],
            [arrays[name] for name in index["waveforms"]],
            index["epsilon"],
            [Transcript(**each) for each in index["transcripts"]],
            [Transcript(**each) for each in index["spellings"]],
            index.get("tokenizer", {}),
        )


@packable
@dataclass
class Peaks:
    """The largest magnitude in each row and each column of a table, which set the tolerances."""

    rows: Any
    columns: Any

    @classmethod
    def of(cls, table: Any) -> Peaks:
        """A column that happens to hold only small values counts as a typical one."""
        magnitudes = np.abs(table)
        columns = magnitudes.max(axis=0)
        return cls(magnitudes.max(axis=1), np.maximum(columns, np.median(columns)))


@dataclass
class Output:
    """Some rows of an output, which is read as a table whose columns are its last axis."""

    shape: tuple[int, ...]
    rows: Any
    values: Any
    columns: Any = None
    """Set where `values` keeps only some of the columns."""
    sampled_from: int = 0
    """Where `rows` is a sample of those that were first compared, how many those were."""
    peaks: Peaks | None = None
    """In such a sample, the peaks that its rows and columns had in the whole table."""

    def cut(self, table: Any) -> Any:
        """The recorded columns of another run's rows."""
        return table if self.columns is None else table[:, self.columns]

    @classmethod
    def sampled(cls, values: Any, sample: Any, mask: Any) -> Output:
        """`values` are those at the `sample` of the positions in `mask`."""
        table = as_array(values)
        return cls((*mask.shape, table.shape[-1]), np.flatnonzero(sample), table)

    @classmethod
    def of(cls, array: Any, where: Any = None) -> Output:
        """Keep all of `array`, or the positions at which the mask `where` is true."""
        array = as_array(array)
        table = array.reshape(math.prod(array.shape[:-1]), -1)
        rows = np.arange(len(table)) if where is None else np.flatnonzero(where)
        return cls(array.shape, rows, table[rows])


@dataclass
class Batch:
    """One forward pass. Inputs and outputs go by their names in transformers."""

    inputs: dict[str, Any]
    outputs: dict[str, Output]
    probes: list[int] = field(default_factory=list)
    """The probes, or the waveforms, that the rows of the inputs were made from, if any."""


_PLAIN_LISTS = {"probes": Probe, "target_probes": Probe, "generations": Generation}
_PACKED = (
    *("embeddings", "vocabulary", "target_vocabulary", "config", "generation_config"),
    *("searches", "losses", "images", "sounds", "disclosures", "adapters"),
)


@dataclass
class Recording:
    """All that the converted model is compared with. What is left empty is not compared."""

    reference: str
    """What ran, for the report and the card."""
    probes: list[Probe]
    batches: list[Batch]
    rounding_drift: float | None = None
    device: str = "cpu"
    """Where the outputs were computed."""
    fallback: str | None = None
    """Why the original left the GPU, if it did."""
    generations: list[Generation] = field(default_factory=list)
    target_probes: list[Probe] = field(default_factory=list)
    """Texts as the original tokenizes them for its decoder, where it has one."""
    speech: Speech | None = None
    images: Images | None = None
    sounds: Sounds | None = None
    """For a model of transformers, whose own feature extractor is the original."""
    embeddings: dict[str, Digest] = field(default_factory=dict)
    """The tables that the original looks rows up in, each under a name for the report."""
    checksums: dict[str, int] = field(default_factory=dict)
    """A checksum of each tensor in the layers. It covers units that no probe activates."""
    vocabulary: Vocabulary | None = None
    target_vocabulary: Vocabulary | None = None
    """That of the decoder, where the folder has a tokenizer of its own for it."""
    config: dict[str, Any] = field(default_factory=dict)
    """What the original itself says and outputs may not show, by its key in config.json."""
    generation_config: dict[str, Any] = field(default_factory=dict)
    """The original's defaults for generating, by their keys in generation_config.json."""
    searches: list[Search] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    adapters: list[Adapter] = field(default_factory=list)
    disclosures: Disclosures = field(default_factory=Disclosures)
    is_same_class: bool = False
    """Whether the source is in transformers' own layout, so that its author chose the class."""
    format_version: int = FORMAT_VERSION
    """A stored recording is judged by the rules of its own version, so that its verdict stays."""
    trials: dict[str, Recording] = field(default_factory=dict)
    """Those of the user's own inputs. They are private, so `packed` leaves them out."""

    def as_trial(self) -> Recording:
        """Only what depends on the inputs, and of the hidden states only the last."""

        def thinned(batch: Batch) -> Batch:
            inner = [name for name in batch.outputs if "hidden_states." in name][:-1]
            return replace(
                batch, outputs={k: v for k, v in batch.outputs.items() if k not in inner}
            )

        kept = {name: getattr(self, name) for name in ("speech", "images", "sounds", "searches")}
        return Recording(self.reference, self.probes, list(map(thinned, self.batches)), **kept)

    def tables(self) -> dict[str, list[Any]]:
        """Each output's values, batch by batch."""
        names = dict.fromkeys(name for batch in self.batches for name in batch.outputs)
        return {name: [output.values for output in self.outputs(name)] for name in names}

    def outputs(self, name: str) -> list[Output]:
        """One output, from each batch that has it."""
        return [batch.outputs[name] for batch in self.batches if name in batch.outputs]

    def distance_from(self, other: Recording) -> float:
        """The largest difference between two runs' outputs, relative to the output's scale."""
        distances = [0.0]
        for ours, theirs in zip(self.batches, other.batches):
            for name, output in ours.outputs.items():
                expected = theirs.outputs[name].values
                scale = max(1.0, float(np.abs(expected).max()))
                distances.append(float(np.abs(output.values - expected).max()) / scale)
        return max(distances)

    def save(self, folder: Path) -> None:
        index, arrays = self.packed()
        np.savez(folder / "recording.npz", **arrays)
        for number, trial in enumerate(self.trials.values()):
            (folder / f"trial-{number}").mkdir()
            trial.save(folder / f"trial-{number}")
        index["trials"] = list(self.trials)
        (folder / "recording.json").write_text(json.dumps(index), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Recording:
        index = json.loads((folder / "recording.json").read_text(encoding="utf-8"))
        names = enumerate(index.pop("trials"))
        trials = {name: cls.load(folder / f"trial-{number}") for number, name in names}
        with np.load(folder / "recording.npz", allow_pickle=False) as arrays:
            return replace(cls.unpacked(index, arrays), trials=trials)

    def packed(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """As JSON and named arrays. Repos store this form, so it may only ever gain keys."""
        speech, arrays = self.speech.packed() if self.speech else (None, {})
        batches = []
        for number, batch in enumerate(self.batches):
            for name, array in batch.inputs.items():
                arrays[f"{number}/inputs/{name}"] = np.asarray(array)
            outputs = {}
            for name, output in batch.outputs.items():
                outputs[name] = {
                    "shape": list(output.shape),
                    "sampled_from": output.sampled_from,
                    "peaks": pack(output.peaks, arrays),
                }
                for part in ("rows", "values", "columns"):
                    if getattr(output, part) is not None:
                        arrays[f"{number}/{part}/{name}"] = getattr(output, part)
            batches.append(
                {"probes": batch.probes, "inputs": list(batch.inputs), "outputs": outputs}
            )
        lists = {name: [asdict(each) for each in getattr(self, name)] for name in _PLAIN_LISTS}
        parts = {name: pack(getattr(self, name), arrays) for name in _PACKED}
        public = {name: value for name, value in vars(self).items() if name != "trials"}
        return {**public, **lists, **parts, "batches": batches, "speech": speech}, arrays

    @classmethod
    def unpacked(cls, index: Mapping[str, Any], arrays: Mapping[str, Any]) -> Recording:
        def output(number: int, name: str, facts: Mapping[str, Any]) -> Output:
            rows, values = arrays[f"{number}/rows/{name}"], arrays[f"{number}/values/{name}"]
            columns = arrays.get(f"{number}/columns/{name}")
            if "peaks" in facts:
                peaks = unpack(facts["peaks"], arrays)
            else:  # version 1, in which an output's largest magnitude set one tolerance for all
                peaks = Peaks(*(np.full(size, np.inf) for size in values.shape))
            shape = tuple(facts["shape"])
            return Output(shape, rows, values, columns, facts["sampled_from"], peaks)

        batches = [
            Batch(
                {name: arrays[f"{number}/inputs/{name}"] for name in batch["inputs"]},
                {name: output(number, name, facts) for name, facts in batch["outputs"].items()},
                batch["probes"],
            )
            for number, batch in enumerate(index["batches"])
        ]
        lists = {
            name: [kind(**each) for each in index.get(name, ())]
            for name, kind in _PLAIN_LISTS.items()
        }
        speech = Speech.unpacked(index["speech"], arrays) if index.get("speech") else None
        parts = {name: unpack(index[name], arrays) for name in _PACKED if name in index}
        return cls(
            **{"format_version": 1, **index, **lists, **parts, "batches": batches, "speech": speech}
        )
