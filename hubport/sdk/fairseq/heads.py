"""fairseq's sentence classification heads: which one is meant, its labels and its tensors."""

import glob
from collections.abc import Collection
from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.conversion.labels import record_labels
from hubport.conversion.text_files import Text
from hubport.errors import SourceError, UsageError
from hubport.mapping.plan import NAMES_SHOWN, patterns_of
from hubport.mapping.remedies import remedy
from hubport.mapping.rules import Rules, drop, linear, under
from hubport.sources.fairseq import FairseqCheckpoint, Options
from hubport.tokenization.dictionary import Dictionary

TASK = "text-classification"
SCOPE = "classification_heads"
FIRST_LABEL = 4  # after the special symbols, which a label dictionary has too
DROPOUT = {"classifier_dropout": ("pooler_dropout", 0.0)}

UNUSED_HEADS = drop(f"{SCOPE}.*", because="a classification head that was not chosen")


def choose_task(
    checkpoint: FairseqCheckpoint, draft: Draft, tasks: Collection[str], usual: str, *, what: str
) -> str:
    """`--task` if it is given, else classification if there is such a head, else the `usual`."""
    task, part = draft.choose_task(tasks, f"{what} cannot become"), draft.recipe.part
    if task is None:
        return TASK if part or checkpoint.children(SCOPE) else usual
    if part and task != TASK:
        raise UsageError(f"--part names a classification head, which {task} does not use")
    return task


def other_heads(
    checkpoint: FairseqCheckpoint, draft: Draft, task: str, known: Collection[str] = ()
) -> Rules:
    """Drop a fork's own heads, if `--task` or `--part` says that only the head of `task` is meant.

    Such a head is a top-level module, other than the encoder, the decoder and the `known` prefixes.
    Whatever is inside those may take part in any output, so it is never taken for a head.
    """
    own = ("encoder.", "decoder.", f"{SCOPE}.", *known)
    names = [name for name in checkpoint.tensors if not name.startswith(own)]
    if not names:
        return []
    if not (draft.recipe.task or draft.recipe.part):
        draft.refusals.add(
            f"the target has no place for: {', '.join(patterns_of(names)[:NAMES_SHOWN])}",
            hint=f"if that is another head, --task {task} leaves it out; "
            + remedy(names, (), checkpoint.tensors.keys() - set(names)),
        )
    modules = list(dict.fromkeys(name.partition(".")[0] for name in names))
    doubt = f"that {task} has no use for {', '.join(modules)}, which fairseq does not define"
    draft.hint("other_heads", modules, doubt)
    return [drop(glob.escape(name), because=f"another head, unused in {task}") for name in names]


def choose_head(checkpoint: FairseqCheckpoint, part: str | None) -> str:
    """The name of the classification head that `--part` means, or of the only one."""
    heads = checkpoint.children(SCOPE)
    if not heads:
        raise SourceError("the checkpoint has no classification head", hint="see --task and --part")
    if part in heads or (part is None and len(heads) == 1):
        return part or heads[0]
    problem = f"no head named {part!r}" if part else "several classification heads"
    raise SourceError(
        f"the checkpoint has {problem}", hint=f"choose with --part: {', '.join(heads)}"
    )


def classifier(checkpoint: FairseqCheckpoint, draft: Draft, head: str, width: str) -> Rules:
    """Record the labels of `head`, and return its rules. `width` is the hidden size's key."""
    scope = f"{SCOPE}.{head}"
    (count,) = checkpoint.shape(f"{scope}.out_proj.bias", rank=1)
    inner, outer = checkpoint.shape(f"{scope}.dense.weight", rank=2)
    if (activation := checkpoint.model.get("pooler_activation_fn", "tanh")) != "tanh":
        draft.refusals.add(
            f"the classification head uses {activation} (pooler_activation_fn), "
            "and that of transformers always applies tanh",
            hint="--task feature-extraction converts the model without its head",
        )
    if inner != outer:
        draft.refusals.add(
            f"the classification head has an inner dimension of {inner}, "
            f"and that of transformers is as wide as the model ({outer})"
        )
    if f"{scope}.out_proj.weight_orig" in checkpoint.tensors:
        draft.refusals.add(
            "the head was trained with spectral_norm_classification_head, "
            "and fairseq itself cannot load such a head again"
        )
    _record_outputs(checkpoint, draft, head, count)
    rules = [linear("dense", "dense", width, inner), linear("out_proj", "out_proj", inner, count)]
    return under(scope, "classifier", rules)


def labels_for_reference(
    checkpoint: FairseqCheckpoint, draft: Draft, head: str | None
) -> Path | None:
    """The label dictionary, unless the head has none or the user has named its outputs."""
    if head is None or draft.recipe.labels or draft.settings.get("problem_type") == "regression":
        return None
    return _label_dictionary(checkpoint, draft, head)


def _training_options(checkpoint: FairseqCheckpoint, head: str) -> Options:
    """The task's labels and objective describe the head that it trained, and no other."""
    options = {**checkpoint.section("criterion"), **checkpoint.task}
    is_only_head = checkpoint.children(SCOPE) == [head]
    return options if is_only_head or options.get("classification_head_name") == head else {}


def _label_dictionary(checkpoint: FairseqCheckpoint, draft: Draft, head: str) -> Path | None:
    if not _training_options(checkpoint, head):
        return None
    return draft.companions.find("label/dict.txt", "dict.label.txt")


def _record_outputs(checkpoint: FairseqCheckpoint, draft: Draft, head: str, count: int) -> None:
    if count == 1 or _training_options(checkpoint, head).get("regression_target"):
        draft.settings.record("shape" if count == 1 else "checkpoint", problem_type="regression")
        record_labels(draft, count)
        return
    stored = []
    if path := _label_dictionary(checkpoint, draft, head):
        symbols = Dictionary.read(draft.depend_on(path, Text.TABLE)).symbols[FIRST_LABEL:]
        stored = [symbol for symbol in symbols if not symbol.startswith("madeupword")]
    record_labels(draft, count, stored)
