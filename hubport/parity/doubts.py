"""The little of a batch that must run again, to see whether float32 can compute it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.outputs import row_distances
from hubport.reference.workers.recording import Batch, Output

Run = Callable[[Mapping[str, Array], Mapping[str, Output]], Mapping[str, Array]]


@dataclass(frozen=True)
class Doubts:
    batch: Batch
    converted: Mapping[str, Array]
    """What the converted model gave for each output."""
    rows: Mapping[str, Array]
    """For each output, which of its recorded rows are beyond the tolerance."""

    @classmethod
    def of(
        cls, batch: Batch, converted: Mapping[str, Array], tolerances: Mapping[str, float]
    ) -> Self:
        beyond = {
            name: row_distances([converted[name]], [output.values]) > tolerances[name]
            for name, output in batch.outputs.items()
        }
        return cls(batch, converted, beyond)

    def recomputed(self, run: Run) -> dict[str, Array]:
        """The converted model's outputs, with the rows in doubt as `run` computes them."""
        tables = {}
        for name, values in run(*self._least_to_run()).items():
            tables[name] = self.converted[name].astype(values.dtype)
            tables[name][self.rows[name]] = values
        return tables

    def _least_to_run(self) -> tuple[dict[str, Array], dict[str, Output]]:
        wanted = {name: _only(self.batch.outputs[name], rows) for name, rows in self.rows.items()}
        if not _is_of_texts(self.batch):
            return self.batch.inputs, wanted
        texts = np.unique(np.concatenate([_places(output)[0] for output in wanted.values()]))
        inputs = {name: array[texts] for name, array in self.batch.inputs.items()}
        return inputs, {name: _within(texts, output) for name, output in wanted.items()}


def _is_of_texts(batch: Batch) -> bool:
    """Whether each row of the inputs is a text, with a row of its own in every output.

    Choices, images and sounds may be scored against each other, so they stay together.
    """
    inputs, outputs = batch.inputs.values(), batch.outputs.values()
    return (
        all(array.ndim == 2 and array.dtype.kind != "f" for array in inputs)
        and all(len(output.shape) > 1 for output in outputs)
        and len({each.shape[0] for each in (*inputs, *outputs)}) == 1
    )


def _only(output: Output, rows: Array) -> Output:
    return replace(output, rows=output.rows[rows], values=output.values[rows])


def _places(output: Output) -> tuple[Array, Array]:
    """For each of its rows, the text and the position in that text."""
    return np.divmod(output.rows, math.prod(output.shape[1:-1]))


def _within(texts: Array, output: Output) -> Output:
    """The same rows, in the output of a batch that holds only `texts`."""
    text, position = _places(output)
    rows = texts.searchsorted(text) * math.prod(output.shape[1:-1]) + position
    return replace(output, shape=(len(texts), *output.shape[1:]), rows=rows)
