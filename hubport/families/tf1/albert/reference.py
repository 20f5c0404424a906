"""Where the graph runner finds ALBERT's parts, and its layers for when no graph runs."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers.tf1 import Encoder, heads, serve_graph

OWN_NORMS = r"encoder/transformer/group_[\d_]+/layer_\d+/inner_group_\d+"


class Albert(Encoder):
    def _schedule(self) -> list[str]:
        if own := self._variables.scopes(OWN_NORMS):
            return sorted(own, key=lambda scope: list(map(int, re.findall(r"\d+", scope)[-2:])))
        groups = self._variables.scopes(r"encoder/transformer/group_\d+")
        count = self._config.depth()
        turns = [groups[layer * len(groups) // count] for layer in range(count)]
        return [s for group in turns for s in self._variables.scopes(rf"{group}/inner_group_\d+")]

    def _layer(self, x: Any, penalty: Any, scope: str) -> Any:
        shared = re.sub(r"(group_\d+)(_\d+)?/layer_\d+", r"\1", scope)
        x = self._norm(x + self._attention(x, penalty, f"{shared}/attention"), f"{scope}/LayerNorm")
        inner = self._activation(self._dense(x, f"{shared}/ffn/intermediate/dense"))
        update = self._dense(inner, f"{shared}/ffn/intermediate/output/dense")
        return self._norm(x + update, f"{scope}/LayerNorm_1")


LANDMARKS = replace(
    bert.LANDMARKS,
    layers=r"encoder/transformer/group_\d+/inner_group_\d+",
    layer_norm="LayerNorm_1/beta",
    layer_group=r"encoder/transformer/group_0/inner_group_\d+",
    own_norms=OWN_NORMS,
    outputs={
        **bert.LANDMARKS.outputs,
        "pretraining": {heads.WORDS: "prediction_logits", heads.SENTENCES: "sop_logits"},
    },
    forward=Albert,
)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
