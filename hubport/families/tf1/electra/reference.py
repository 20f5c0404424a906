"""Where the graph runner finds ELECTRA's parts."""

from __future__ import annotations

from dataclasses import replace

from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers.tf1 import heads
from hubport.reference.workers.tf1.forward import (
    Encoder,
)
from hubport.reference.workers.tf1.original import serve_graph

LANDMARKS = replace(
    bert.LANDMARKS,
    outputs={
        **bert.LANDMARKS.outputs,
        "discriminator": {heads.REPLACED: "logits"},
        "squad": dict(zip(heads.SPAN_ENDS, ("start_logits", "end_logits"))),
    },
    forward=Encoder,
    word_bias="generator_predictions/output_bias",
    word_transform="generator_predictions",
    has_electra_hparams=True,
)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
