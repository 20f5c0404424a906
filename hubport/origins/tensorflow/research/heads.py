"""The heads that a checkpoint holds, and which of them `--task` means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hubport.errors import SourceError
from hubport.mapping.rules import Drop, Rules, drop, move
from hubport.origins.conversion import Draft
from hubport.origins.labels import record_labels
from hubport.origins.tensorflow.research.checkpoint import Checkpoint
from hubport.origins.tensorflow.research.graph import Reading
from hubport.origins.tensorflow.research.layers import WIDTH

ENCODER_ALONE = "--task feature-extraction converts the encoder without it"


@dataclass(frozen=True)
class Kind:
    name: str
    """As the reference knows it."""
    task: str
    suffix: str
    """Of the class in transformers."""


PRETRAINING = Kind("pretraining", "fill-mask", "ForPreTraining")
MASKED_LM = Kind("masked-lm", "fill-mask", "ForMaskedLM")
DISCRIMINATOR = Kind("discriminator", "feature-extraction", "ForPreTraining")
CLASSIFIER = Kind("classifier", "text-classification", "ForSequenceClassification")
TAGGER = Kind("token-classifier", "token-classification", "ForTokenClassification")
SQUAD = Kind("squad", "question-answering", "ForQuestionAnswering")
CAUSAL_LM = Kind("causal-lm", "text-generation", "ForCausalLM")
NO_HEAD = Kind("none", "feature-extraction", "")


@dataclass(frozen=True)
class Head:
    kind: Kind
    rules: Rules = ()
    record: Callable[[], None] = lambda: None
    """Adds the head's settings and refusals to the draft, if it is chosen."""
    scope: str = ""
    """Where its variables are, in a checkpoint that may hold several such heads."""


def choose(draft: Draft, offered: Sequence[Head]) -> Head:
    """The first head, or the last that serves `--task`: each is plainer than the one before."""
    heads = [*offered, Head(NO_HEAD)]
    by_task = {head.kind.task: head for head in heads}
    if (task := draft.recipe.task) is not None and task not in by_task:
        raise SourceError(
            f"the checkpoint has no head that makes it a {task} model",
            hint=f"--task is one of {', '.join(by_task)}",
        )
    head = by_task[task] if task else heads[0]
    head.record()
    return head


def unused(descriptions: Mapping[str, str]) -> list[Drop]:
    """Rules for whatever the chosen head leaves of these, which are given by glob."""
    return [drop(glob, because=f"{what}, unused here") for glob, what in descriptions.items()]


def without_class(draft: Draft, what: str, *globs: str) -> list[Drop]:
    draft.notes.append(f"transformers has no class for {what}, so that head is left out.")
    return [drop(glob, because=f"{what}, for which transformers has no class") for glob in globs]


def by_reading(
    checkpoint: Checkpoint, draft: Draft, weight: str, heads: Mapping[Reading, Head]
) -> list[Head]:
    """A classifier of texts and one of tokens store the same tensors. Only the graph differs."""
    reading = checkpoint.graph.reading(weight)
    if reading is not None and reading in heads:
        return [heads[reading]]
    tasks = [head.kind.task for head in heads.values()]
    if reading is not None and draft.recipe.task != NO_HEAD.task:
        draft.refusals.add(
            f"{weight} is applied to the {reading}, which no class of this family does",
            hint=ENCODER_ALONE,
        )
    elif draft.recipe.task is None:
        draft.refusals.add(
            f"no graph shows whether {weight} classifies whole texts or each token",
            hint=f"say which with --task {' or --task '.join(tasks)}",
        )
    elif draft.recipe.task in tasks:
        draft.unproved.append(f"that {weight} is a {draft.recipe.task} head, as --task says")
    return list(heads.values())


def labelled(kind: Kind, draft: Draft, count: int, rules: Rules) -> Head:
    def record() -> None:
        if count == 1 and kind is CLASSIFIER:
            draft.settings.record("shape", problem_type="regression")
        record_labels(draft, count)

    return Head(kind, rules, record)


def output_layer(prefix: str, target: str, outputs: int) -> Rules:
    """BERT's scripts store a head as torch does, with a row for each output."""
    return [
        move(f"{prefix}output_weights", f"{target}.weight", shape=(outputs, WIDTH)),
        move(f"{prefix}output_bias", f"{target}.bias", shape=(outputs,)),
    ]
