"""Where the graph runner finds the parts of brightmart's ALBERT, and its layers without a graph."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hubport.families.tf1.albert import reference as albert
from hubport.families.tf1.bert import reference as bert
from hubport.reference.workers.serve import RefusedError
from hubport.reference.workers.tf1 import WORDS, Encoder, serve_graph

WIDENING = "embeddings/word_embeddings_2"


class AlbertZh(Encoder):
    def _table(self, name: str) -> Any:
        table = super()._table(name)
        return table @ self._get(WIDENING) if name == WORDS else table

    def _schedule(self) -> list[str]:
        """Where there is a graph, its outputs show the order of the norms."""
        if not self._config.shown and self._config.value("ln_type", bool) != "postln":
            raise RefusedError("without a graph, only ln_type postln can be run")
        scopes = super()._schedule()
        return scopes * self._config.depth() if scopes == ["encoder/layer_shared"] else scopes


LANDMARKS = replace(
    bert.LANDMARKS,
    layers=r"encoder/layer_(?:shared|\d+)",
    layer_group="encoder/layer_(?:shared|0)",
    word_widening=WIDENING,
    outputs=albert.LANDMARKS.outputs,
    forward=AlbertZh,
)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
