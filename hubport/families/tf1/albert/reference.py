"""Where the graph runner finds ALBERT's parts, and its layers for when no graph runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers.tf1 import Encoder, heads, serve_graph


class Albert(Encoder):
    def _schedule(self) -> list[str]:
        groups = self._variables.scopes(r"encoder/transformer/group_\d+")
        count = self._config.depth()
        turns = [groups[layer * len(groups) // count] for layer in range(count)]
        return [s for group in turns for s in self._variables.scopes(rf"{group}/inner_group_\d+")]

    def _layer(self, x: Any, penalty: Any, scope: str) -> Any:
        x = self._norm(x + self._attention(x, penalty, f"{scope}/attention"), f"{scope}/LayerNorm")
        inner = self._activation(self._dense(x, f"{scope}/ffn/intermediate/dense"))
        update = self._dense(inner, f"{scope}/ffn/intermediate/output/dense")
        return self._norm(x + update, f"{scope}/LayerNorm_1")


LANDMARKS = replace(
    bert.LANDMARKS,
    layers=r"encoder/transformer/group_\d+/inner_group_\d+",
    layer_norm="LayerNorm_1/beta",
    layer_group=r"encoder/transformer/group_0/inner_group_\d+",
    outputs={
        **bert.LANDMARKS.outputs,
        "pretraining": {heads.WORDS: "prediction_logits", heads.SENTENCES: "sop_logits"},
    },
    forward=Albert,
)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
