"""An ordinary transformers folder, as the source for `--also tf` or for safetensors."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from glob import escape
from pathlib import Path

from hubport.sdk import Conversion, Draft, Family, Reference, Target
from hubport.sdk.pytorch import PytorchRequest, TorchCheckpoint, modern_name
from hubport.sdk.rules import Rule, drop, duplicate, move
from hubport.sdk.transformers import classes
from hubport.sdk.transformers.classes import Skeleton
from hubport.sdk.transformers.files import adopt_companions, adopt_config, reference_request
from hubport.sdk.transformers.generation import keep_generation

# Buffers that earlier releases saved, and that today's classes compute.
_OLD_BUFFERS = ("*position_ids", "*.attn.bias", "*.attn.masked_bias", "*.rotary_emb.inv_freq")
_COMPUTED = "a constant that transformers computes"
_MODULE_WEIGHTS = ("[1-9]_*/*.safetensors", "[1-9]_*/*.bin")


def _plan(checkpoint: TorchCheckpoint, draft: Draft) -> Conversion:
    path, tensors = checkpoint.path, checkpoint.tensors
    config = adopt_config(draft, path)
    chosen = classes.choose_class(draft, lambda skeleton: _misfits(tensors, skeleton))
    skeleton = _with_own_output_layer(classes.skeleton_of(draft, chosen.name), tensors, draft)
    _account_for_modules(path.parent, draft)
    stored = _stored_names(tensors, skeleton)
    absent = classes.absent_modules(draft, chosen, skeleton, skeleton.shapes.keys() - stored.keys())
    unexpected_keys = _unexpected_keys(tensors, skeleton)
    ignored = sorted(filter(skeleton.ignores, unexpected_keys))
    rules = [
        _moves(skeleton, stored, absent),
        [drop(pattern, because=_COMPUTED) for pattern in _OLD_BUFFERS],
        classes.other_heads(draft, chosen, unexpected_keys, _unexpected_keys),
        [drop(escape(name), because=classes.IGNORED) for name in ignored],
    ]
    tokenizer = adopt_companions(draft)
    if skeleton.generates:
        keep_generation(draft)
    common = reference_request(draft, config, chosen.name, absent, tokenizer)
    request: PytorchRequest = {**common, "weights": path}
    return draft.finish(
        origin=f"PyTorch {chosen.name}",
        task=chosen.task,
        tensors=tensors,
        rules=rules,
        target=Target(chosen.auto_class, absent_modules=absent),
        reference=Reference(None, f"{__name__}.reference", request),
    )


def _with_own_output_layer(skeleton: Skeleton, names: Collection[str], draft: Draft) -> Skeleton:
    """transformers 5 calls T5's tied whatever the config says, yet loads one that differs."""
    if draft.settings.get("tie_word_embeddings") is not False or classes.OUTPUT_LAYER not in names:
        return skeleton
    tied = {copy: of for copy, of in skeleton.tied.items() if copy != classes.OUTPUT_LAYER}
    return replace(skeleton, tied=tied)


def _account_for_modules(folder: Path, draft: Draft) -> None:
    """sentence-transformers and PyLate keep the layers after the encoder in numbered folders."""
    if not (folder / "modules.json").is_file():
        return
    draft.notes.append("Only the encoder is converted, without the steps in modules.json.")
    weights = (path for glob in _MODULE_WEIGHTS for path in folder.glob(glob))
    if (layers := sorted({path.parent.name for path in weights})) and not draft.recipe.task:
        draft.refusals.add(
            f"the weights in {', '.join(layers)} belong to this model, and have no place in "
            "a class of transformers",
            hint="--task feature-extraction converts the encoder without them",
        )


def _stored_names(names: Collection[str], skeleton: Skeleton) -> dict[str, str]:
    """The stored name of each tensor of the class, with or without the base model's scope."""
    stored: dict[str, str] = {}
    scope = f"{skeleton.prefix}."
    for name in names:
        modern = modern_name(name)
        for key in (modern, scope + modern, modern.removeprefix(scope)):
            if key in skeleton.shapes or key in skeleton.computed:
                stored.setdefault(key, name)
                break
    for copy, original in skeleton.tied.items():
        if copy in stored:
            stored.setdefault(original, stored[copy])
    return stored


def _unexpected_keys(names: Collection[str], skeleton: Skeleton) -> set[str]:
    return set(names) - set(_stored_names(names, skeleton).values())


def _misfits(names: Collection[str], skeleton: Skeleton) -> int:
    missing = skeleton.shapes.keys() - _stored_names(names, skeleton).keys() - skeleton.tied.keys()
    return len(missing) + len(_unexpected_keys(names, skeleton))


def _moves(skeleton: Skeleton, stored: dict[str, str], absent: tuple[str, ...]) -> Iterator[Rule]:
    for key, shape in skeleton.shapes.items():
        is_wanted = key in stored or key not in skeleton.optional
        if original := skeleton.tied.get(key):
            if key in stored and stored[key] != stored[original]:
                yield duplicate(stored[key], of=stored[original])
        elif is_wanted and key.partition(".")[0] not in absent:
            yield move(stored.get(key, key), key, shape=shape)
    for key in skeleton.computed & stored.keys():
        yield drop(escape(stored[key]), because=_COMPUTED)


FAMILY = Family(
    name="transformers",
    reads=TorchCheckpoint,
    matches=lambda checkpoint: checkpoint.is_folder,
    plan=_plan,
    takes="a transformers folder",
    becomes="the same class",
    reference="transformers, on the source's files",
    page="also-tf.md",
)
