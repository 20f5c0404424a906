"""A batch as a user makes it, from only what the folder's tokenizer returns for its texts."""

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.token_ids import TokenComparison
from hubport.reference.workers.recording import Batch

FROM_TOKENIZER = ("input_ids", "attention_mask", "token_type_ids")


def tokenized_inputs(
    batch: Batch, tokens: TokenComparison, *, fills_gaps: bool = False
) -> dict[str, Array]:
    """The tokenizer does its own padding and truncation, and what it leaves out stays out.

    With `fills_gaps`, the original's inputs stand in for those, as recordings of version 1 expect.
    """
    width = batch.inputs["input_ids"].shape[1]
    probes = [tokens.probes[number] for number in batch.probes]
    rows = []
    for row, probe in enumerate(probes):
        # GPT-2 has no padding token, and is not asked for one where a row needs none.
        padding = "max_length" if len(probe.ids) < width else False
        encoded = tokens.tokenizer(*probe.text, padding=padding, truncation=True, max_length=width)
        if not tokens.agrees_on(probe):
            # That is reported already. The original's row lets the model be judged on equal inputs.
            theirs = {name: array[row] for name, array in batch.inputs.items()}
            encoded = {name: theirs.get(name, np.zeros(width, np.int64)) for name in encoded}
        rows.append(encoded)
    made = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    if fills_gaps:
        return {name: made.get(name, array) for name, array in batch.inputs.items()}
    others = {name: array for name, array in batch.inputs.items() if name not in FROM_TOKENIZER}
    return others | made
