"""What both sides make of the user's own inputs, in the terms of the model's task."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.converted import ConvertedModel
from hubport.parity.generation import Replay
from hubport.parity.outputs import compare_output
from hubport.parity.report import Example
from hubport.parity.speech import PRECISION, SpeechComparison
from hubport.parity.token_ids import token_difference
from hubport.reference.workers.recording import Probe, Recording

Row = dict[str, Array]
"""One input's outputs, each with a line for each of its recorded positions."""


@dataclass
class Results:
    model: ConvertedModel
    trial: Recording
    replays: Sequence[Replay]
    _computed: dict[int, Mapping[str, Array]] = field(default_factory=dict)

    def examples(self, name: str) -> Iterator[Example]:
        """`name` is that of the file, where the trial is of one sound or picture."""
        trial = self.trial
        if trial.speech and trial.speech.transcripts:
            ours = SpeechComparison(self.model, trial).transcripts()[-1]
            yield _example(name, trial.speech.transcripts[-1].text, ours)
        elif trial.speech or trial.sounds or trial.images:
            batch = len(trial.batches) - 1 if trial.speech else 0
            yield self._generated(name, None) or self._scored(name, batch, 0, None)
        else:
            yield from map(self._of_text, range(len(trial.probes)))

    def _of_text(self, number: int) -> Example:
        model, probe = self.model, self.trial.probes[number]
        text = " + ".join(probe.text)
        if not model.tokenizes_alike(probe):
            tokens = token_difference(model.tokenizer, probe, model.target.aliases)
            return tokens.model_copy(update={"input": text})
        batches = enumerate(self.trial.batches)
        places = ((n, batch.probes.index(number)) for n, batch in batches if number in batch.probes)
        return self._generated(text, number) or self._scored(
            text, *next(places, (0, number)), probe
        )

    def _generated(self, name: str, probe: int | None) -> Example | None:
        """The last search is the one that a user gets. It leaves out an input whose beams tie."""
        for replay in reversed(self.replays):
            search = replay.search
            if probe is None or probe in search.probes:
                row = 0 if probe is None else search.probes.index(probe)
                theirs = search.ids[row]
                ours = replay.differing.get(row, theirs)
                return _example(name, self._decoded(theirs), self._decoded(ours), ours == theirs)
        return None

    def _scored(self, name: str, batch: int, row: int, probe: Probe | None) -> Example:
        theirs, ours = self._row(batch, row)
        agrees = all(compare_output(key, [ours[key]], [theirs[key]]).passed for key in theirs)
        if answer := self._answer(theirs, probe):
            return _example(name, answer, self._answer(ours, probe) or "")
        last = list(theirs)[-1]
        largest, error = np.abs(theirs[last]).max(), np.abs(ours[last] - theirs[last]).max()
        return _example(name, f"values up to {largest:.3g}", f"off by {error:.1e}", agrees)

    def _row(self, number: int, row: int) -> tuple[Row, Row]:
        """The original's, and the converted model's."""
        batch, trial = self.trial.batches[number], self.trial
        if number not in self._computed:
            inputs = self.model.inputs_of(batch, trial)
            dtype = PRECISION if trial.speech else "float32"
            self._computed[number] = self.model.run(inputs, batch.outputs, dtype)
        theirs, ours = {}, {}
        for name, output in batch.outputs.items():
            if (is_own := output.rows // math.prod(output.shape[1:-1]) == row).any():
                theirs[name], ours[name] = (
                    output.values[is_own],
                    self._computed[number][name][is_own],
                )
        return theirs, ours

    def _answer(self, row: Row, probe: Probe | None) -> str | None:
        """None for a model whose outputs are only numbers to a reader, such as an encoder."""
        auto_class, config = self.model.target.auto_class, self.model.module.config
        if probe and "start_logits" in row:
            start, end = (row[f"{at}_logits"].ravel()[: len(probe.ids)] for at in ("start", "end"))
            first = int(start.argmax())
            return self._decoded(probe.ids[first : first + int(end[first:].argmax()) + 1]) or "none"
        if not auto_class.endswith("Classification"):
            return None
        logits = row["logits"]
        if logits.shape[-1] == 1 or config.problem_type == "regression":
            return ", ".join(f"{value:.3f}" for value in logits.ravel())
        if config.problem_type == "multi_label_classification":
            return ", ".join(config.id2label[n] for n in np.flatnonzero(logits[0] > 0)) or "none"
        return " ".join(config.id2label[n] for n in logits.argmax(axis=-1))

    def _decoded(self, ids: list[int]) -> str:
        if not self.trial.probes:
            return " ".join(map(str, ids))
        return str(self.model.tokenizer.decode(ids, skip_special_tokens=True)).strip()


def _example(name: str, theirs: str, ours: str, agrees: bool | None = None) -> Example:
    agrees = ours == theirs if agrees is None else agrees
    return Example(input=name, original=theirs, converted=ours, agrees=agrees)
