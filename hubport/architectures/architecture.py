"""An architecture knows every tensor of its classes, and so can tell that a plan is complete.

Its tensors are written as rules that lead from a role, such as `layer.0.query.weight`, to
transformers' name and shape. A family's rules lead from its own tensors to the roles.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hubport.mapping.rules import Move, Rules, flatten, under

Config = Mapping[str, Any]

BARE, PRETRAINING, MASKED_LM, CAUSAL_LM = "", "ForPreTraining", "ForMaskedLM", "ForCausalLM"
CLASSIFIER, TAGGER = "ForSequenceClassification", "ForTokenClassification"
SPANS, SEQ2SEQ, CTC = "ForQuestionAnswering", "ForSeq2SeqLM", "ForCTC"
"""Each head goes by the suffix of its Auto class."""


@dataclass(frozen=True)
class Architecture:
    """A model of transformers: the names of its classes, and their tensors for any config."""

    model_type: str
    class_prefix: str
    scope: str
    """Where a class with a head keeps the body."""
    body: Callable[[Config], Rules]
    """The tensors of the model without a head."""
    heads: Callable[[Config, int], Mapping[str, Rules]] = lambda config, labels: {}
    """The tensors of each head, given the number of labels."""
    pooler: Rules = ()
    pooled_heads: tuple[str, ...] = ()
    """The heads that read the pooler. The others have none, and the bare model may lack it."""
    class_suffixes: Mapping[str, str] = field(default_factory=dict)
    """Of the classes that are not named like their Auto class."""

    def class_settings(self, head: str) -> dict[str, Any]:
        """`model_type` and `architectures` for the class with `head`, such as `MASKED_LM`."""
        name = self.class_prefix + self.class_suffixes.get(head, head or "Model")
        return {"model_type": self.model_type, "architectures": [name]}

    def roles(
        self, config: Config, head: str, *, labels: int = 0, lacks_pooler: bool = False
    ) -> list[Move]:
        """Every tensor that the class with `head` saves, for `Draft.finish`. Tied ones count once.

        `labels` is the number of a classifier's outputs. `lacks_pooler` concerns the bare model.
        """
        if head == BARE:
            rules = [self.body(config), () if lacks_pooler else self.pooler]
        else:
            body = [self.body(config), self.pooler if head in self.pooled_heads else ()]
            rules = [under("", self.scope, body), self.heads(config, labels)[head]]
        return [rule for rule in flatten(rules) if isinstance(rule, Move)]
