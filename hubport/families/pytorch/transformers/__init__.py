"""An ordinary transformers folder, as the source for `--also tf` or for safetensors."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from glob import escape

from hubport.sdk import (
    Conversion,
    Draft,
    Family,
    Reference,
    Target,
    drop_unknown_heads,
    unexplained,
)
from hubport.sdk.pytorch import PytorchRequest, TorchCheckpoint
from hubport.sdk.rules import Drop, Rule, drop, duplicate, move, summarised
from hubport.sdk.transformers import classes, heads
from hubport.sdk.transformers.classes import ModelClass, Skeleton
from hubport.sdk.transformers.files import adopt_companions, adopt_config, reference_request
from hubport.sdk.transformers.generation import keep_generation

from . import bare, names
from .later_layers import refuse_later_layers

# Buffers that earlier releases saved, and that today's classes compute.
_OLD_BUFFERS = ("*position_ids", "*.attn.bias", "*.attn.masked_bias", "*.rotary_emb.inv_freq")
_COMPUTED = "a constant that transformers computes"
_BARE_REFERENCE = "hubport.families.pytorch.state_dict.reference"


def _plan(checkpoint: TorchCheckpoint, draft: Draft) -> Conversion:
    path, tensors = checkpoint.path, checkpoint.tensors
    is_bare = not checkpoint.is_folder or bool(draft.companions.base)
    config = (
        bare.adopt_config(checkpoint, draft) if is_bare else adopt_config(draft, path, "--base")
    )
    refuse_later_layers(checkpoint, draft, is_bare=is_bare)
    if is_bare := is_bare or bare.has_prefix(tensors, draft):
        tensors = bare.choose_part(checkpoint, draft)
        chosen = bare.choose_class(tensors, draft)
        bare.adopt_sizes(tensors, chosen, draft)
        draft.left_out += checkpoint.others
    else:
        chosen = classes.choose_class(draft, partial(names.misfits, tensors))
    skeleton = classes.skeleton_of(draft, chosen.name)
    scope = names.best_scope(tensors, skeleton) if is_bare else ""
    skeleton = _with_own_output_layer(skeleton, names.stored_names(tensors, skeleton, scope), draft)
    stored = names.stored_names(tensors, skeleton, scope)
    absent = classes.absent_modules(draft, chosen, skeleton, skeleton.shapes.keys() - stored.keys())
    unexpected_keys = set(tensors) - set(stored.values())
    ignored = sorted(filter(skeleton.ignores, unexpected_keys))
    unplaced = partial(names.unexpected_keys, scope=scope)
    rules: list[Rule] = [
        *_moves(skeleton, stored, absent),
        *(drop(pattern, because=_COMPUTED) for pattern in _OLD_BUFFERS),
        *classes.other_heads(draft, chosen, unexpected_keys, unplaced),
        *(drop(escape(name), because=classes.IGNORED) for name in ignored),
    ]
    if is_bare:
        others = checkpoint.tensors.keys() - tensors.keys()
        rules += [drop(escape(name), because="of another --part") for name in sorted(others)]
        beside = [n for n in unexpected_keys if not names.is_in_a_module(n, skeleton, scope)]
        rules += _beside_the_model(unexplained(beside, rules), chosen, draft)
    else:
        unknown = unexplained(unexpected_keys, rules)
        rules += heads.unknown_heads(draft, chosen, skeleton, stored, unknown)
    tokenizer = adopt_companions(draft)
    if is_bare and not tokenizer and draft.recipe.wants_tokenizer:
        draft.notes.append("No tokenizer came with the checkpoint; --tokenizer names one.")
    if skeleton.generates:
        keep_generation(draft)
    common = reference_request(draft, config, chosen.name, absent, tokenizer)
    request: PytorchRequest = {**common, "weights": path}
    return draft.finish(
        origin=f"PyTorch {chosen.name}",
        task=chosen.task,
        tensors=checkpoint.tensors,
        rules=rules,
        target=Target(chosen.auto_class, absent_modules=absent),
        reference=Reference(
            None,
            _BARE_REFERENCE if is_bare else f"{__name__}.reference",
            request,
            from_disk="copied" if draft.edits and not is_bare else "mapped",
        ),
    )


def _beside_the_model(own: Collection[str], chosen: ModelClass, draft: Draft) -> list[Drop]:
    """The saving module's `own` tensors may be a head, so only the user can leave them out."""
    if not own or draft.recipe.task or draft.recipe.part:
        return drop_unknown_heads(draft, own)
    draft.refusals.add(
        f"the module around the {chosen.name} has tensors of its own: {summarised(own)}",
        hint=f"--task {chosen.task} converts the model without them",
    )
    return [drop(escape(name), because="refused above") for name in own]


def _with_own_output_layer(skeleton: Skeleton, stored: Collection[str], draft: Draft) -> Skeleton:
    """transformers 5 calls T5's tied whatever the config says, yet loads one that differs."""
    if draft.settings.get("tie_word_embeddings") is not False or classes.OUTPUT_LAYER not in stored:
        return skeleton
    tied = {copy: of for copy, of in skeleton.tied.items() if copy != classes.OUTPUT_LAYER}
    return replace(skeleton, tied=tied)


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
