"""The heads that a checkpoint holds, and which of them `--task` means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hubport.architectures import architecture
from hubport.conversion.draft import Draft
from hubport.mapping.rules import Drop, Rules, drop, move

ENCODER_ALONE = "--task feature-extraction converts the encoder without it"


@dataclass(frozen=True)
class Kind:
    name: str
    """As the reference knows it. What a `linear` head does, it must find out or take as a hint."""
    task: str
    suffix: str
    """Of the class in transformers."""


PRETRAINING = Kind("pretraining", "fill-mask", architecture.PRETRAINING)
MASKED_LM = Kind("masked-lm", "fill-mask", architecture.MASKED_LM)
DISCRIMINATOR = Kind("discriminator", "feature-extraction", architecture.PRETRAINING)
CLASSIFIER = Kind("linear", "text-classification", architecture.CLASSIFIER)
TAGGER = Kind("linear", "token-classification", architecture.TAGGER)
SPANS = Kind("linear", "question-answering", architecture.SPANS)
SQUAD = Kind("squad", "question-answering", architecture.SPANS)
CAUSAL_LM = Kind("causal-lm", "text-generation", architecture.CAUSAL_LM)
NO_HEAD = Kind("none", "feature-extraction", architecture.BARE)


@dataclass(frozen=True)
class Head:
    kind: Kind
    rules: Rules = ()
    record: Callable[[], None] = lambda: None
    """Adds the head's settings and refusals to the draft, if it is chosen."""
    outputs: int = 2
    """Of its last layer, where that has a row for each label."""
    scope: str = ""
    """Where its variables are, in a checkpoint that may hold several such heads."""


def choose(draft: Draft, offered: Sequence[Head]) -> Head:
    """The first head, or the last that serves `--task`: each is plainer than the one before."""
    heads = [*offered, Head(NO_HEAD)]
    by_task = {head.kind.task: head for head in heads}
    if (task := draft.recipe.task) is not None and task not in by_task:
        raise draft.no_such_task(by_task, "the checkpoint has no head that makes it")
    head = by_task[task] if task else heads[0]
    head.record()
    return head


def unused(descriptions: Mapping[str, str]) -> list[Drop]:
    """Rules for whatever the chosen head leaves of these, which are given by glob."""
    return [drop(glob, because=f"{what}, unused here") for glob, what in descriptions.items()]


def without_class(draft: Draft, what: str, *globs: str) -> list[Drop]:
    draft.notes.append(f"transformers has no class for {what}, so that head is left out.")
    return [drop(glob, because=f"{what}, for which transformers has no class") for glob in globs]


def output_layer(prefix: str, role: str) -> Rules:
    """BERT's scripts store a head as torch does, with a row for each output."""
    weight = move(f"{prefix}output_weights", f"{role}.weight")
    return [weight, move(f"{prefix}output_bias", f"{role}.bias")]
