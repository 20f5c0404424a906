"""Which class of transformers a folder holds, and which tensors that class wants."""

import copy
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from glob import escape
from typing import Any

from hubport import private
from hubport.conversion.draft import Draft
from hubport.conversion.labels import record_labels
from hubport.errors import SourceError
from hubport.mapping.plan import NAMES_SHOWN, patterns_of
from hubport.mapping.rules import Rule, drop
from hubport.sdk.transformers.buildable import check_buildable
from hubport.sdk.transformers.files import host_transformers

OUTPUT_LAYER = "lm_head.weight"
IGNORED = "a tensor of old checkpoints, which transformers ignores"

# Each Auto class with its pipeline tag. A class that several of them load belongs to the first.
_TASKS = {
    "AutoModelForSpeechSeq2Seq": "automatic-speech-recognition",
    "AutoModelForSeq2SeqLM": "text-generation",
    "AutoModelForImageTextToText": "image-to-text",
    "AutoModelForMaskedLM": "fill-mask",
    "AutoModelForCausalLM": "text-generation",
    "AutoModelForSequenceClassification": "text-classification",
    "AutoModelForTokenClassification": "token-classification",
    "AutoModelForTableQuestionAnswering": "table-question-answering",
    "AutoModelForQuestionAnswering": "question-answering",
    "AutoModelForDocumentQuestionAnswering": "document-question-answering",
    "AutoModelForVisualQuestionAnswering": "visual-question-answering",
    "AutoModelForMultipleChoice": "multiple-choice",
    "AutoModelForNextSentencePrediction": "text-classification",
    "AutoModelForImageClassification": "image-classification",
    "AutoModelForSemanticSegmentation": "image-segmentation",
    "AutoModelForMaskedImageModeling": "image-to-image",
    "AutoModelForZeroShotImageClassification": "zero-shot-image-classification",
    "AutoModelForMaskGeneration": "mask-generation",
    "AutoModelForCTC": "automatic-speech-recognition",
    "AutoModelForAudioClassification": "audio-classification",
    "AutoModel": "feature-extraction",
    "AutoModelForPreTraining": "fill-mask",
}
_OWN_TASKS = {
    # The token-classification pipeline would give a discriminator a new, random head.
    "ElectraForPreTraining": "feature-extraction",
    "FunnelForPreTraining": "feature-extraction",
    "ViTMAEForPreTraining": "image-feature-extraction",
}


@dataclass(frozen=True)
class ModelClass:
    name: str
    auto_class: str
    """The class's own name where no Auto class leads to it."""
    task: str

    def serves(self, task: str) -> bool:
        """Whether `--task` can mean this class. `feature-extraction` asks for no head."""
        is_pretraining = self.auto_class == "AutoModelForPreTraining"
        return task == self.task and not (is_pretraining and task == "feature-extraction")


@dataclass(frozen=True)
class Skeleton:
    """A class's tensors, under the names that transformers 4 saved."""

    shapes: Mapping[str, tuple[int, ...]]
    tied: Mapping[str, str]
    """The tensors that loading takes from another."""
    tieable: Mapping[str, str]
    """Likewise, if the config asked for tied embeddings."""
    computed: frozenset[str]
    """Buffers that the class makes itself, and never loads."""
    prefix: str
    """The base model's scope in a class with a head."""
    ignored: frozenset[str]
    """Patterns of the tensors that old checkpoints have, and that loading passes over."""
    optional: frozenset[str]
    """Tensors that the class sets itself, to the same values each time, if a file lacks them."""
    arguments: frozenset[str]
    generates: bool
    saved_names: Mapping[str, str]
    """The name in `shapes` of each tensor in `state_dict()`, which transformers 5 may call anew."""

    def ignores(self, name: str) -> bool:
        return any(re.search(pattern, name) for pattern in self.ignored)


def family_classes(model_type: str) -> list[ModelClass]:
    """Every class of a family that an Auto class loads."""
    found: dict[str, ModelClass] = {}
    with host_transformers() as transformers:
        if model_type not in transformers.CONFIG_MAPPING:
            raise SourceError(
                f"transformers {transformers.__version__} knows no model type {model_type!r}"
            )
        for auto_class, task in _TASKS.items():
            for name in private.class_names(getattr(transformers, auto_class), model_type):
                found.setdefault(name, ModelClass(name, auto_class, _OWN_TASKS.get(name, task)))
    return list(found.values())


def choose_class(
    draft: Draft,
    misfits: Callable[[Skeleton], int],
    *,
    hinted: str | None = None,
    is_part: bool = False,
) -> ModelClass:
    """Record the class that `architectures` or `hinted` names, else the one that the tensors fit.

    `misfits` counts the tensors that a class misses or has no place for. `--task` overrules all.
    """
    if not is_part:
        draft.refuse_part()
    chosen = choose_among(draft, misfits, hinted)
    if draft.recipe.labels and chosen.task.endswith(("classification", "segmentation")):
        rename_labels(draft)
    return chosen


def choose_among(
    draft: Draft, misfits: Callable[[Skeleton], int], hinted: str | None = None
) -> ModelClass:
    """`choose_class`, for a caller that sees to `--part` and `--labels` itself."""
    classes = family_classes(model_type := draft.settings["model_type"])
    names = draft.settings.get("architectures") or [hinted]
    if not (isinstance(names, list) and isinstance(stated := names[0], str | None)):
        raise SourceError("`architectures` in config.json is not a list of class names")
    stated = stated and stated.removeprefix("TF")
    is_overruled = draft.recipe.task and stated and not is_class(stated)
    chosen = _named(stated, classes) if stated and not is_overruled else None
    if (task := draft.recipe.task) and not (chosen and chosen.serves(task)):
        tasks = [each.task for each in classes if each.serves(each.task)]
        draft.choose_task(tasks, f"a {model_type} checkpoint cannot become")
        chosen, classes = None, [each for each in classes if each.serves(task)]
    if chosen:
        draft.settings.record("checkpoint", architectures=[chosen.name])
        if "architectures" in draft.recipe.set:
            doubt = f"that the model is a {chosen.name}, as the user said"
            draft.hint("architectures", [chosen.name], doubt)
    else:
        chosen = _best_fit(draft, classes, misfits)
        draft.settings.record("user" if task else "shape", architectures=[chosen.name])
        if not task:
            doubt = (
                f"that the model is a {chosen.name}, which only the names of its tensors suggest"
            )
            draft.hint("architectures", [chosen.name], doubt)
        elif is_overruled:
            doubt = f"that {stated}, whose code did not run, computes as a {chosen.name} does"
            draft.hint("architectures", [chosen.name], doubt)
    return chosen


def skeleton_of(draft: Draft, class_name: str) -> Skeleton:
    """The model is built on the meta device, where tensors have shapes and take no memory."""
    import torch

    check_buildable(dict(draft.settings))
    with host_transformers() as transformers, torch.device("meta"):
        try:
            config = transformers.AutoConfig.for_model(**copy.deepcopy(dict(draft.settings)))
            model = getattr(transformers, class_name)(config)
        except Exception as error:  # each class checks its config in a way of its own
            cause = " ".join(str(error).split())
            raise SourceError(f"{class_name} cannot be built from config.json: {cause}") from error
        return _skeleton(model, transformers.core_model_loading.revert_weight_conversion)


def other_heads(
    draft: Draft,
    chosen: ModelClass,
    unexpected_keys: Collection[str],
    unplaced: Callable[[Collection[str], Skeleton], Collection[str]],
) -> Iterator[Rule]:
    """Drop what another class of the family has a place for, such as a pretraining head.

    `unplaced` gives those of some stored names that a class has no place for.
    """
    classes = family_classes(draft.settings["model_type"])
    for other in sorted(classes, key=lambda each: each.auto_class != "AutoModel"):
        if not unexpected_keys:
            return
        with suppress(SourceError):  # a class that rejects the config has a place for nothing
            left = unplaced(unexpected_keys, skeleton_of(draft, other.name))
            because = f"part of {other.name}, unused in {chosen.name}"
            for name in sorted({*unexpected_keys} - {*left}):
                yield drop(escape(name), because=because)
            unexpected_keys = left


def absent_modules(
    draft: Draft, chosen: ModelClass, skeleton: Skeleton, missing: Collection[str]
) -> tuple[str, ...]:
    """A bare encoder may lack its pooler, if it lacks all of it."""
    pooler = {key for key in skeleton.shapes if key.startswith("pooler.")}
    if chosen.auto_class != "AutoModel" or not pooler or not pooler.issubset(missing):
        return ()
    draft.notes.append("There is no pooler: load the model with add_pooling_layer=False.")
    return ("pooler",)


def refuse_missing(
    draft: Draft, chosen: ModelClass, missing: Collection[str], absent: tuple[str, ...]
) -> None:
    """Refuse the `missing` tensors of the class, except those of the `absent` modules."""
    if missing := [key for key in missing if key.partition(".")[0] not in absent]:
        draft.refusals.add(
            f"{chosen.name} needs tensors that the checkpoint lacks: "
            + ", ".join(patterns_of(missing)[:NAMES_SHOWN]),
            hint="--task chooses another head, or none (feature-extraction)",
        )


def _skeleton(model: Any, as_saved: Callable[[Any, dict[str, Any]], dict[str, Any]]) -> Skeleton:
    state = model.state_dict()
    saved = {
        name: tensor
        for reverted, tensor in as_saved(model, dict(state)).items()
        for name in _as_version_4_saved(reverted, model.config)
    }
    by_identity = {id(tensor): name for name, tensor in saved.items()}
    old_names = {name: by_identity.get(id(tensor), name) for name, tensor in state.items()}

    def renamed(ties: Mapping[str, str]) -> dict[str, str]:
        return {old_names[a]: old_names[b] for a, b in ties.items() if a in state and b in state}

    tieable = {
        f"{scope}.{copy}".lstrip("."): f"{scope}.{original}".lstrip(".")
        for scope, module in model.named_modules()
        for copy, original in private.tieable_weights(module).items()
    }
    buffers = {name: tensor for name, tensor in model.named_buffers() if name not in state}
    return Skeleton(
        shapes={name: tuple(tensor.shape) for name, tensor in saved.items()},
        tied=renamed(model.all_tied_weights_keys),
        tieable=renamed(tieable),
        computed=frozenset(as_saved(model, buffers)),
        prefix=model.base_model_prefix,
        ignored=private.allowed_unexpected(model),
        optional=frozenset(old_names[name] for name in _set_by_the_class(model) if name in state),
        arguments=frozenset(inspect.signature(model.forward).parameters),
        generates=model.can_generate(),
        saved_names=old_names,
    )


def _set_by_the_class(model: Any) -> set[str]:
    """Marian's sinusoids, or BART's bias of zeros. A missing parameter would be random."""
    excused = private.allowed_missing(model)
    buffers = (name for name, _ in model.named_buffers())
    return {
        name
        for name in (*buffers, *private.unsaved_tensors(model))
        if any(re.search(pattern, name) for pattern in excused)
    }


def _as_version_4_saved(name: str, config: Any) -> list[str]:
    """Mend the two names that transformers 5 renames on loading and cannot rename back."""
    if "*" in name:  # ESM kept its rotary frequencies in every layer
        return [name.replace("*", str(layer)) for layer in range(config.num_hidden_layers)]
    return [name.replace("decoder_encoder.layer.", "decoder_layers.")]  # ViTMAE


def is_class(name: str) -> bool:
    """Whether transformers has a model of this name."""
    with host_transformers() as transformers:
        found = getattr(transformers, name, None)
        return isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)


def _named(name: str, classes: list[ModelClass]) -> ModelClass:
    if known := next((each for each in classes if each.name == name), None):
        return known
    if not is_class(name):
        with host_transformers() as transformers:
            raise SourceError(
                f"transformers {transformers.__version__} has no class {name}",
                hint="--task chooses one of the family's classes",
            )
    return ModelClass(name, name, "feature-extraction")


def _best_fit(
    draft: Draft, classes: list[ModelClass], misfits: Callable[[Skeleton], int]
) -> ModelClass:
    counts = {}
    for each in classes:
        try:
            counts[each] = misfits(skeleton_of(draft, each.name))
        except SourceError:  # a class that rejects the config is not the one
            if len(classes) == 1:
                raise
    if not counts:
        raise SourceError(f"no {draft.settings['model_type']} class accepts this config.json")
    best = [each for each, count in counts.items() if count == min(counts.values())]
    # An encoder becomes a causal language model only by its config.
    if {each.task for each in best} == {"fill-mask", "text-generation"}:
        is_causal = draft.settings.get("is_decoder") or draft.settings.get("causal")
        best = [each for each in best if (each.task == "text-generation") == bool(is_causal)]
    if len({each.task for each in best}) > 1:
        raise SourceError(
            f"config.json names no architecture, and the tensors fit "
            f"{' and '.join(each.name for each in best)} alike",
            hint=f"choose with --task {' or '.join(dict.fromkeys(each.task for each in best))}",
        )
    return best[0]


def rename_labels(draft: Draft, *, keeps_order: bool = True) -> None:
    """Apply `--labels`. If it `keeps_order`, the config's own in another order are refused."""
    stored = draft.settings.get("id2label") or {}
    count = len(stored) or draft.settings.get("num_labels", 2)  # transformers' default
    record_labels(draft, count, [stored[key] for key in sorted(stored, key=int) if keeps_order])
    doubt = "the order of the label names, which the user gave"
    draft.hint("id2label", draft.settings["id2label"], doubt)
