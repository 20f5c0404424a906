"""The heads that a checkpoint holds, and which of them `--task` means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hubport.architectures import architecture
from hubport.conversion.draft import Draft
from hubport.mapping.rules import Drop, Rules, drop, move

ENCODER_ALONE = "--task feature-extraction converts the encoder without it"


@dataclass(frozen=True)
class Kind:
    """A kind of head, as the reference, `--task` and transformers each call it."""

    name: str
    """For the reference, which must find out what a `linear` head does, or take it as a hint."""
    task: str
    suffix: str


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
    """A head that the checkpoint holds, with the rules for its tensors."""

    kind: Kind
    rules: Rules = ()
    record: Callable[[], None] = lambda: None
    """Adds the head's settings and refusals to the draft, if it is chosen."""
    outputs: int = 2
    """The number of labels, in a head that has any."""
    scope: str = ""
    """Of a fine-tuned head, for the reference: the scope of its variables, or its one matrix."""


def choose(draft: Draft, offered: Sequence[Head]) -> Head:
    """The head that `--task` means, or else the first. The bare encoder is always offered too.

    List the fullest head first. Of two that serve the same task, `--task` takes the later one.
    """
    heads = [*offered, Head(NO_HEAD)]
    by_task = {head.kind.task: head for head in heads}
    task = draft.choose_task(by_task, "the checkpoint has no head that makes it")
    head = by_task[task] if task else heads[0]
    head.record()
    return head


def unused(descriptions: Mapping[str, str]) -> list[Drop]:
    """Drop what the chosen head does not use. `descriptions` say what each glob matches."""
    return [drop(glob, because=f"{what}, unused here") for glob, what in descriptions.items()]


def without_class(draft: Draft, what: str, *globs: str) -> list[Drop]:
    """Drop a head that transformers cannot express, and tell the user `what` it was."""
    draft.notes.append(f"transformers has no class for {what}, so that head is left out.")
    return [drop(glob, because=f"{what}, for which transformers has no class") for glob in globs]


def output_layer(prefix: str, role: str) -> Rules:
    """BERT's scripts store a head as torch does, with a row for each output."""
    weight = move(f"{prefix}output_weights", f"{role}.weight")
    return [weight, move(f"{prefix}output_bias", f"{role}.bias")]
