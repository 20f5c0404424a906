"""A head that is one linear layer.

A classifier of texts, one of tokens and a finder of answer spans store the same two tensors. Only
the graph tells them apart, and without one only the user can.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from hubport.conversion.draft import Draft
from hubport.conversion.labels import record_labels
from hubport.mapping.rules import Rules
from hubport.sdk.tf1 import heads
from hubport.sdk.tf1.heads import Head, Kind
from hubport.sources.dataflow import Dataflow, Outcome, Reading

PROBLEM_TYPE = "problem_type"

_ROLES = {
    heads.CLASSIFIER: "classifies whole texts",
    heads.TAGGER: "labels each token",
    heads.SPANS: "finds the two ends of an answer",
}
_PROBLEM_TYPES = {"sigmoid": "multi_label_classification", "squared error": "regression"}


@dataclass(frozen=True)
class LinearHead:
    draft: Draft
    weight: str
    outputs: int
    reading: Reading | None = None
    outcome: Outcome | None = None

    @classmethod
    def in_graph(
        cls, graph: Dataflow, draft: Draft, weight: str, bias: str, outputs: int
    ) -> "LinearHead":
        return cls(draft, weight, outputs, graph.reading(weight), graph.outcome(bias))

    def narrow(self, offered: Sequence[Head], *, pooling: Reading) -> list[Head]:
        """Those of the heads that the layer may be. If that is not one, `--task` must choose.

        `pooling` is what the family's classifier of texts reads.
        """
        fitting = [head for head in offered if self._may_be(head.kind, pooling)]
        tasks, asked = [head.kind.task for head in fitting], self.draft.recipe.task
        is_shown = self.reading is not None and len(fitting) == 1
        if not fitting and asked != heads.NO_HEAD.task:
            self.draft.refusals.add(
                f"{self.weight} is applied to the {self.reading}, "
                "which no class of this family does",
                hint=heads.ENCODER_ALONE,
            )
            return list(offered)
        if asked is None and not is_shown:
            roles = " or ".join(_ROLES[head.kind] for head in fitting)
            self.draft.refusals.add(
                f"no graph shows whether {self.weight} {roles}",
                hint=f"say which with --task {' or --task '.join(tasks)}",
            )
        for head in fitting:
            if asked in (None, head.kind.task):
                doubt = f"that {self.weight} {_ROLES[head.kind]} ({head.kind.task})"
                if head.kind is heads.CLASSIFIER:
                    doubt += f", and reads the {pooling} to do so"
                self.draft.hint("task", head.kind.task, doubt, is_needed=not is_shown)
        return fitting

    def as_heads(self, rules: Rules, *, has_pooler: bool, spans: bool = True) -> list[Head]:
        """Those of BERT's heads that the layer may be."""
        kinds = (heads.CLASSIFIER, heads.TAGGER) if has_pooler else (heads.TAGGER,)
        offered = [self.labelled(kind, rules) for kind in kinds]
        if spans:
            offered.append(Head(heads.SPANS, rules, outputs=self.outputs))
        return self.narrow(offered, pooling="pooler")

    def labelled(self, kind: Kind, rules: Rules) -> Head:
        def record() -> None:
            if kind is heads.CLASSIFIER:
                self._record_problem_type()
            record_labels(self.draft, self.outputs)

        return Head(kind, rules, record, self.outputs)

    def _may_be(self, kind: Kind, pooling: Reading) -> bool:
        if kind is heads.CLASSIFIER:
            return self.reading in (None, pooling)
        if self.reading not in (None, "every token"):
            return False
        if kind is heads.SPANS:
            return self.outputs == 2 and self.outcome in (None, "two halves")
        return self.outputs != 2 or self.outcome != "two halves"

    def _record_problem_type(self) -> None:
        """It decides the loss, and whether a pipeline applies a softmax, sigmoids or nothing."""
        settings = self.draft.settings
        if self.outcome in _PROBLEM_TYPES:
            settings.record("graph", problem_type=_PROBLEM_TYPES[self.outcome])
        elif self.outputs == 1:
            settings.record("shape", problem_type="regression")
        chosen = settings.get(PROBLEM_TYPE)
        meaning = f"is for {chosen}" if chosen else "picks one class among its outputs"
        doubt = f"that the head {meaning} ({PROBLEM_TYPE}), as no graph shows its loss"
        self.draft.hint(PROBLEM_TYPE, chosen, doubt, is_needed=self.outcome is None)
