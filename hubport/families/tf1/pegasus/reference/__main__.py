"""Runs PEGASUS. Its own graph gives the logits of short texts, and a forward pass all the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers import disclosures, own_inputs, text_batches
from hubport.reference.workers.digests import checksum
from hubport.reference.workers.kit import Batch, Digest, Output, Recording, TokenBatch, serve
from hubport.reference.workers.losses import IGNORED, Loss, short_rows
from hubport.reference.workers.searches import Search
from hubport.reference.workers.tf1 import WORDS, Variables, tf
from hubport.reference.workers.tf1.graph import UnusableGraphError
from hubport.reference.workers.wire import Tf1Request

from .model import TABLE, Forward, SavedGraph
from .text import END, PAD, TextEncoder

NEW_TOKENS, SAMPLED_LOGITS = 10, 24
TOKENS = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": PAD}


class Pegasus:
    def __init__(self, request: Tf1Request) -> None:
        self._texts, self._variables = request["texts"], Variables(request)
        self._length = disclosures.hint("max_position_embeddings")
        self._rows = self._variables.shapes[self._variables.in_tower(TABLE)][0]
        files: Any = request["tokenizer"] or disclosures.hint("tokenizer")
        self._text = TextEncoder(files["model"], self._rows) if files else None
        self._graph: SavedGraph | None = None
        try:
            self._graph = SavedGraph(request["meta"], self._variables)
        except UnusableGraphError as why:
            self._why_no_graph = str(why)
        self._short_length = min([self._length, *(self._graph.lengths if self._graph else ())])
        shown = self._graph.heads if self._graph else None
        self._forward = Forward(
            self._variables, shown or disclosures.hint("encoder_attention_heads")
        )

    def round_weights(self, dtype: str) -> None:
        self._variables.edited.round_weights(dtype)
        self._graph, self._why_no_graph = None, f"its sinusoids cannot be rounded to {dtype}"

    def record(self) -> Recording:
        text, lengths = self._text, (self._short_length, self._length)
        if text:
            probes = text_batches.probes_of(self._texts, text, text.encode, self._length)
            both = [text_batches.batches_of(probes, length, PAD) for length in lengths]
        else:
            probes, words = [], range(END, self._rows)
            both = [text_batches.random_batches(words, length, PAD) for length in lengths]
        (short, _), (_, long) = both
        logits = (self._graph or self._forward).teacher_forced(short.ids, _targets(short))
        batches = [self._run(short, logits), self._run(long)]
        labels = np.where(_targets(short) == PAD, IGNORED, _targets(short))
        rows = short_rows(labels != IGNORED)
        loss = Loss.teacher_forced(0, rows, logits[rows], labels[rows])
        recording = Recording(self._name(), probes, batches, losses=[loss])
        recording.vocabulary = text.vocabulary(self._length) if text else None
        recording.embeddings = {WORDS: Digest.of(self._forward.get(TABLE))}
        recording.checksums = {
            name: checksum(self._forward.get(name)) for name in self._forward.feed_forward_variables
        }
        recording.config = {**TOKENS, "forced_eos_token_id": None, "is_encoder_decoder": True}
        recording.config.update(disclosures.hint("dropouts"), max_position_embeddings=self._length)
        recording.generation_config = {**TOKENS, "max_length": disclosures.hint("max_length")}
        recording.searches = [self._search(short)]
        self._variables.edited.disclose(self._graph.variables if self._graph else ())
        return recording

    def _name(self) -> str:
        forward = "a forward pass that is reimplemented in NumPy"
        if not self._graph:
            why = self._why_no_graph
            return f"{forward}, a weaker reference than the checkpoint's own graph ({why})"
        return (
            f"the checkpoint's own graph in TensorFlow {tf.__version__} for the logits of short "
            f"texts, and {forward} for all else"
        )

    def _run(self, batch: TokenBatch, logits: Any = None) -> Batch:
        targets = _targets(batch)
        counts = targets != PAD
        encoded = self._forward.encode(batch.ids)
        decoded = self._forward.decode(batch.ids, encoded[-1], targets)
        outputs = {
            f"{side}_hidden_states.{number}": Output.of(state, mask)
            for side, states, mask in (
                ("encoder", encoded, batch.mask),
                ("decoder", decoded, counts),
            )
            for number, state in enumerate(states)
        }
        sample = text_batches.sample_of(counts, SAMPLED_LOGITS)
        sampled = self._forward.logits(decoded[-1][sample]) if logits is None else logits[sample]
        outputs["logits"] = Output.sampled(sampled, sample, counts)
        inputs = {**batch.inputs, "decoder_input_ids": np.pad(targets[:, :-1], [(0, 0), (1, 0)])}
        return Batch(inputs, outputs, batch.probes)

    def _search(self, batch: TokenBatch) -> Search:
        disclosures.patch("generation is a greedy loop around the reimplemented forward pass")
        memory = self._forward.encode(batch.ids)[-1]
        ids = np.zeros(
            (len(memory), min(own_inputs.new_tokens(NEW_TOKENS), self._length - 1)), np.int64
        )
        for step in range(ids.shape[1]):
            states = self._forward.decode(batch.ids, memory, ids[:, : step + 1])[-1]
            ids[:, step] = self._forward.logits(states[:, -1]).argmax(axis=-1)
        new = [row[: row.index(END) + 1] if END in row else row for row in ids.tolist()]
        # The user's own texts may have been cut to fit, so those go by the batch.
        number = None if batch.probes and not own_inputs.is_trial() else 0
        return Search("greedy search", {}, new, batch.probes, number, ids.shape[1], barred=[])


def _targets(batch: TokenBatch) -> Any:
    """Each text is summarised as that of the row before."""
    return np.roll(batch.ids, 1, axis=0)


if __name__ == "__main__":
    serve(Pegasus)
