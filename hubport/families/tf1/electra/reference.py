"""Where the graph runner finds ELECTRA's parts, and how it reads ELECTRA's options."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers.tf1 import Config, Encoder, Variables, heads, serve_graph
from hubport.reference.workers.tf1.config import CASING, HEADS, WIDTH

HEAD_SIZE = 64


class ElectraConfig(Config):
    @classmethod
    def of(cls, files: dict[str, dict[str, Any]], width: int, variables: Variables) -> Config:
        """hparams.json holds the options of ELECTRA's scripts, which make a config of them."""
        if (hparams := files.get("hparams.json")) is not None:
            overrides = hparams.get("model_hparam_overrides")
            config = {CASING: hparams.get(CASING)}
            config.update(overrides if isinstance(overrides, dict) else {})
            # The overrides size the discriminator, and the generator is scaled from it.
            if f"/{variables.tower}".endswith("/generator/"):
                config.update(dict.fromkeys((WIDTH, HEADS)))
            if config.get(HEADS) is None and "model_size" in hparams:
                config[HEADS] = max(1, width // HEAD_SIZE)
            files = {**files, "hparams.json": config}
        return super().of(files, width, variables)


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
    config=ElectraConfig,
)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
