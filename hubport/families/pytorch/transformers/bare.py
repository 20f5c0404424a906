"""A state dict that transformers did not save: nothing ties a config or a class to its tensors."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from hubport.sdk import Draft, SourceError, Tensor, UsageError, read_json, record_labels
from hubport.sdk.pytorch import TorchCheckpoint
from hubport.sdk.transformers import classes
from hubport.sdk.transformers.classes import ModelClass, Skeleton
from hubport.sdk.transformers.files import VOCABULARY_FILES, record_config

from .names import best_scope, misfits, stored_names, unwrapped

Tensors = Mapping[str, Tensor]

_NAME_THE_BASE = "name the folder or Hub repo of the model that it started from with --base"
_OF_THE_HEAD = ("id2label", "label2id", "num_labels", "problem_type")
_DEFAULT_LABELS = 2


def adopt_config(checkpoint: TorchCheckpoint, draft: Draft) -> Path:
    """Record the config of `--base`, or else the one that lies with the file."""
    base, name = draft.companions.base, checkpoint.path.name
    path = base / "config.json" if base else draft.companions.find("config.json")
    if path is None:
        raise SourceError(
            f"{name} is a bare state dict, and no config.json says what model it is",
            hint=f"if it is one of transformers', {_NAME_THE_BASE}; any other needs a plug-in",
        )
    if not path.is_file():
        raise UsageError("--base names a folder or repo that has no config.json")
    if not (base or "model_type" in read_json(path) or "model_type" in draft.settings):
        raise SourceError(
            f"the config.json beside {name} is not transformers': it names no model_type",
            hint=_NAME_THE_BASE,
        )
    record_config(draft, path, "assumed" if base else "checkpoint")
    if base and draft.recipe.set:
        doubt = f"that it differs from its base in {', '.join(draft.recipe.set)}, as the user said"
        draft.hint("overrides", draft.recipe.set, doubt)
    return path


def has_prefix(names: Collection[str], draft: Draft) -> bool:
    """Whether a folder's weights were saved from a module around the model."""
    if len({name.partition(".")[0] for name in names}) > 1:
        return False
    skeleton = next(_skeletons(draft), None)
    return skeleton is not None and bool(best_scope(names, skeleton))


def choose_part(checkpoint: TorchCheckpoint, draft: Draft) -> Tensors:
    """The tensors without those of other models, such as a teacher or a moving average."""
    tensors, part = checkpoint.tensors, draft.recipe.part
    if (skeleton := next(_skeletons(draft), None)) is None:
        return tensors  # choosing the class says why none can be built
    scopes = {scope.rstrip(".") or ".": scope for scope in _model_scopes(tensors, skeleton)}
    if not scopes:
        raise SourceError(
            f"the tensors of {checkpoint.path.name}, such as {next(iter(tensors), 'none')}, "
            f"are not those of a {draft.settings['model_type']} model",
            hint=_NAME_THE_BASE,
        )
    if len(scopes) == 1:
        draft.refuse_part()
        return tensors
    if part not in scopes:
        raise SourceError(
            f"{checkpoint.path.name} holds {len(scopes)} models",
            hint=f"choose with --part: {', '.join(scopes)}",
        )
    draft.hint("part", part, f"that {part} is the model to use, as the user said")

    def owner(name: str) -> str:
        within = (scope for scope in scopes.values() if unwrapped(name).startswith(scope))
        return max(within, key=len, default=scopes[part])

    return {name: tensor for name, tensor in tensors.items() if owner(name) == scopes[part]}


def choose_class(tensors: Tensors, draft: Draft) -> ModelClass:
    """`architectures` counts only where the tensors agree, as a config is often the base's."""
    settings = draft.settings

    def count(skeleton: Skeleton) -> int:
        scope, labels = best_scope(tensors, skeleton), _label_count(draft)
        # Only its one output tells a multiple-choice head from a classifier.
        is_choice = _sizes_for(1, tensors, skeleton, scope, in_head=True) and labels != 1
        return misfits(tensors, skeleton, scope) + bool(is_choice)

    counts = [count(skeleton) for skeleton in _skeletons(draft)]
    if not _stated_class(draft) or (counts and counts[0] > min(counts)):
        settings.recorded.pop("architectures", None)
    chosen = classes.choose_among(draft, count)
    doubt = f"that training ran a {chosen.name} as it is, with no code of its own around it"
    draft.hint("architectures", [chosen.name], doubt)
    return chosen


def adopt_sizes(tensors: Tensors, chosen: ModelClass, draft: Draft) -> None:
    """Fine-tuning sizes a new head, and may add tokens."""
    skeleton, settings = classes.skeleton_of(draft, chosen.name), draft.settings
    scope = best_scope(tensors, skeleton)
    if chosen.task.endswith(("classification", "segmentation")):
        sizes = _sizes_for(_label_count(draft), tensors, skeleton, scope, in_head=True)
        _adopt_labels(draft, min(sizes, default=None))
    stated = settings.get("vocab_size", 0)
    rows = _sizes_for(stated, tensors, skeleton, scope, in_head=False)
    if draft.companions.base and len(rows) == 1:
        settings.record("shape", vocab_size=rows.pop())
        _refuse_base_tokenizer(draft, stated)


def _adopt_labels(draft: Draft, outputs: int | None) -> None:
    """`outputs` is the head's size, if the config has another."""
    settings, base = draft.settings, draft.companions.base
    names = settings.get("id2label") or {}
    if outputs and names and not base and not all(map(_is_numbered, names.values())):
        raise SourceError(
            f"the head has {outputs} outputs, but config.json has {len(names)} labels",
            hint="if it is the config of the model that training started from, "
            "name its folder with --base",
        )
    if outputs:
        for key in _OF_THE_HEAD:
            if key not in draft.recipe.set:
                settings.recorded.pop(key, None)
        record_labels(draft, outputs)
        if draft.recipe.labels:
            draft.hint("id2label", settings["id2label"], draft.unproved.pop())
    elif draft.recipe.labels:
        classes.rename_labels(draft, keeps_order=not base)
    elif base and not all(map(_is_numbered, names.values())):
        draft.hint("id2label", names, "that the head's outputs mean what those of --base do")
        draft.warnings.append(
            f"The labels are those of --base ({', '.join(map(str, names.values()))}). "
            "If training gave the head others, name them with --labels."
        )


def _refuse_base_tokenizer(draft: Draft, stated: int) -> None:
    companions = draft.companions
    found = draft.recipe.wants_tokenizer and companions.find(*VOCABULARY_FILES)
    if found and found.parent == companions.base and not draft.recipe.tokenizer:
        draft.refusals.add(
            f"the embedding has {draft.settings['vocab_size']:,} rows, and that of --base has "
            f"{stated:,}: training added tokens, or started from another model",
            hint="name the tokenizer that training used with --tokenizer, or pass --tokenizer none",
        )


def _sizes_for(
    size: int, tensors: Tensors, skeleton: Skeleton, scope: str, *, in_head: bool
) -> set[int]:
    """The other numbers of rows that are stored where the class has `size`."""
    return {
        tensors[name].shape[0]
        for key, name in stored_names(tensors, skeleton, scope).items()
        if skeleton.shapes.get(key, ())[:1] == (size,) and tensors[name].shape
        if not (in_head and key.startswith(f"{skeleton.prefix}."))
    } - {size}


def _model_scopes(names: Collection[str], skeleton: Skeleton) -> Iterator[str]:
    """Each prefix that has a good part of the class: a third, as an encoder has of T5."""
    left = set(names)
    while True:
        scope = best_scope(sorted(left), skeleton)
        placed = set(stored_names(left, skeleton, scope).values())
        if not placed or (len(placed) < len(skeleton.shapes) / 3 and len(placed) < len(names) / 2):
            return
        yield scope
        if len(left := left - placed) < len(placed) / 2:
            return


def _skeletons(draft: Draft) -> Iterator[Skeleton]:
    """Of each class that accepts the config, starting with the one that it names."""
    names = (each.name for each in classes.family_classes(draft.settings["model_type"]))
    for name in dict.fromkeys(filter(None, (_stated_class(draft), *names))):
        with suppress(SourceError):
            yield classes.skeleton_of(draft, name)


def _stated_class(draft: Draft) -> str | None:
    """None also for a name that transformers does not know, such as a Lightning module's."""
    names = draft.settings.get("architectures")
    if not (isinstance(names, list) and names and isinstance(names[0], str)):
        return None
    return names[0] if classes.is_class(names[0]) else None


def _label_count(draft: Draft) -> int:
    settings = draft.settings
    return len(settings.get("id2label") or ()) or settings.get("num_labels", _DEFAULT_LABELS)


def _is_numbered(label: object) -> bool:
    return str(label).startswith("LABEL_")
