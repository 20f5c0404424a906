"""The two embeddings and the output projection of an encoder and decoder, tied or not."""

from dataclasses import dataclass

from hubport.sdk import Draft, fine_tuning, rules
from hubport.sdk.architectures import bart
from hubport.sdk.fairseq import FairseqCheckpoint, layers
from hubport.sdk.fairseq.stack import shares_all, ties_output
from hubport.sdk.fairseq.vocabulary import ALIAS_BIAS, Vocabulary
from hubport.sdk.rules import Rule, Rules

from .bitext import Bitext

SOURCE, TARGET = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
OUTPUT = "decoder.output_projection.weight"
PAD_TARGET = "pad_target_vocabulary"


@dataclass(frozen=True)
class Embeddings:
    checkpoint: FairseqCheckpoint
    layout: bart.Seq2SeqClass
    text: Bitext
    pads_target: bool = False
    """Whether a Marian's decoder takes the encoder's size, as transformers 4 requires."""

    @property
    def is_shared(self) -> bool:
        """Whether one table serves all three, as in the checkpoint."""
        # FSMT cannot bar aliases from its output, but it can keep them out of its decoder.
        needs_two = self.layout is bart.FSMT and self.text.source.alias_count > 0
        return shares_all(self.checkpoint) and not needs_two

    @property
    def inputs(self) -> int:
        if self.layout is bart.FSMT:
            return self.text.source.size
        return max(self.text.source.size, self.text.target.rows)

    @property
    def outputs(self) -> int:
        is_apart = self.layout is bart.MARIAN and not (self.text.is_joint or self.pads_target)
        return self.text.target.rows if is_apart or self.layout is bart.FSMT else self.inputs

    @property
    def unbarred(self) -> range:
        first = self.outputs if self.layout.has_output_bias else self.text.target.rows
        return range(first, self.outputs)

    def plan(self, draft: Draft, *, with_output: bool) -> Rules:
        self._record(draft)
        repeats = [rules.duplicate(TARGET, of=SOURCE)] if shares_all(self.checkpoint) else []
        if ties_output(self.checkpoint):
            repeats.append(rules.duplicate(OUTPUT, of=TARGET))
        if not with_output:
            unused = rules.drop(OUTPUT, because="output layer, unused by the head")
            return [self._tables(), repeats, unused]
        self._record_remedies(draft)
        return [self._tables(), self._output(), repeats]

    def _record_remedies(self, draft: Draft) -> None:
        remedies, rows = draft.fine_tuning, self.text.target.rows
        # From labels, FSMT makes no decoder input, and MBart one that starts with the last label.
        if self.layout is bart.FSMT or (
            self.layout is bart.MBART and not self.text.starts_with_last_label
        ):
            remedies[fine_tuning.DECODER_INPUTS] = True
        if self.layout is bart.MARIAN:
            remedies[fine_tuning.SAVE_POSITIONS] = True
        if self.unbarred:
            remedies[fine_tuning.BAR_OUTPUTS_FROM] = rows
        elif self.outputs > rows:
            draft.notes.append(
                f"A bias of {ALIAS_BIAS:.0f} bars the outputs from {rows} up, which the original "
                "lacks. Label smoothing would count them, so train without it or cut them off."
            )

    def _record(self, draft: Draft) -> None:
        settings = draft.settings
        settings.record("checkpoint", tie_word_embeddings=self.is_shared)
        if self.layout is bart.FSMT:
            settings.record("shape", src_vocab_size=self.inputs, tgt_vocab_size=self.outputs)
        else:
            settings.record("shape", vocab_size=self.inputs)
        if self.layout is bart.MARIAN:
            settings.record("shape", decoder_vocab_size=self.outputs)
            settings.record("checkpoint", share_encoder_decoder_embeddings=self.is_shared)
        if self.layout is bart.MARIAN and self.inputs != self.outputs:
            draft.notes.append(
                "transformers 4 refuses a Marian whose source vocabulary is the larger. "
                f"--set {PAD_TARGET}=true converts it to one that 4.57 loads too."
            )
        if ties_output(self.checkpoint) and not self.is_shared:
            draft.notes.append(
                "Embeddings that fairseq ties are stored as copies, which fine-tuning lets part."
            )

    def _tables(self) -> list[Rule]:
        def source(name: str) -> Rule:
            return _grown(SOURCE, name, self.text.source.rows, self.inputs)

        if self.is_shared and self.layout is not bart.FSMT:
            return [source("shared.weight")]
        # A class with one vocabulary also builds a shared table, used or not.
        shared = [] if self.layout in (bart.FSMT, bart.MARIAN) else [source("shared.weight")]
        target = _grown(self._decoder, TARGET, self.text.target.rows, self.outputs)
        return [*shared, source(SOURCE), target]

    def _output(self) -> Rules:
        rows, size = self.text.target.rows, self.outputs
        if not self.is_shared:
            projection = self._decoder if ties_output(self.checkpoint) else OUTPUT
            yield _grown(projection, "untied.weight", rows, size)
        if self.layout.has_output_bias:
            zeros = rules.constant((rows,), layers.FLOAT32)
            bias = rules.reshape(1, -1)(rules.append_constant(ALIAS_BIAS, size - rows)(zeros))
            what = "zeros, and a bar on ids that the original lacks" if size > rows else "zeros"
            yield rules.fill("final_logits_bias", bias, because=f"{what}: fairseq has no such bias")

    @property
    def _decoder(self) -> str:
        return SOURCE if shares_all(self.checkpoint) else TARGET


def _grown(source: str, target: str, rows: int, size: int) -> Rule:
    return rules.move(source, target, Vocabulary(rows, size - rows).grow_embedding)
