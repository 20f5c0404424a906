"""X-MOD in the real fairseq, through the adapters of every language."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.families.fairseq.roberta.reference import Roberta
from hubport.reference.workers import devices
from hubport.reference.workers.kit import Batch, Recording, TokenBatch, disclosures, serve

FALLBACK = "en_XX"


class Xmod(Roberta):
    @property
    def _languages(self) -> list[str]:
        return list(self.model.encoder.sentence_encoder.layers[0].adapter_modules)

    def record(self) -> Recording:
        recording, languages = super().record(), self._languages
        first = recording.batches[0]
        batch = TokenBatch(first.inputs["input_ids"], first.inputs["attention_mask"], first.probes)
        lengths = batch.mask.sum(axis=1)
        shortest = np.where(lengths > 2, lengths, lengths.max()).argmin()  # with a word in it
        recording.batches.append(self.run(batch.select([shortest] * len(languages))))
        is_usual = FALLBACK in languages and disclosures.peek("default_language") == FALLBACK
        default = FALLBACK if is_usual else disclosures.hint("default_language")
        recording.config = {**recording.config, "languages": languages, "default_language": default}
        return recording

    def run(self, batch: TokenBatch, **options: Any) -> Batch:
        """The rows take the languages in turn."""
        languages = self._languages
        numbers = np.arange(len(batch.ids)) % len(languages)
        recorded = super().run(batch, lang_id=[languages[n] for n in numbers])
        recorded.inputs["lang_ids"] = numbers
        return recorded


if __name__ == "__main__":
    serve(devices.on_device(Xmod))
