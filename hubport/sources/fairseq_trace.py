"""One forward pass of a plug-in's model, run in a worker, in the terms of the search."""

import json
from collections.abc import Callable
from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.reference.process import Reference, start_worker
from hubport.reference.runtimes import FAIRSEQ
from hubport.search.trace import MATRIX_PRODUCT, Operation, contracted, permuted

_WORKER = "hubport.reference.workers.fairseq.trace"


def operations_of(checkpoint: Path, draft: Draft, usual: Callable[[str], str]) -> list[Operation]:
    """Tensors go by their `usual` names."""
    reference = Reference(FAIRSEQ, _WORKER, {**draft.request, "checkpoint": checkpoint})
    with start_worker(reference, python=draft.recipe.reference_python) as worker:
        records = json.loads((worker.wait() / "trace.json").read_bytes())
    operations: list[Operation] = []
    for record in records:
        axes = MATRIX_PRODUCT if record["kind"] == "product" else None
        if "equation" in record:
            axes = contracted(record["equation"])
        elif record.get("order"):
            axes = permuted(record["order"])
        inputs = [operations[number] for number in record["inputs"]]
        names = list(map(usual, record.get("names", ())))
        operations.append(Operation(record["kind"], inputs, names, axes))
    return operations
