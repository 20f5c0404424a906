"""The parameters of any of transformers' Flax classes become its PyTorch twin's tensors."""

from collections.abc import Iterator
from glob import escape

from hubport.sdk import FLAX, Conversion, Draft, Family, Reference, Target, unexplained
from hubport.sdk.flax import NOT_IN_FLAX, FlaxCheckpoint, FlaxRequest
from hubport.sdk.rules import Rule, drop
from hubport.sdk.transformers import classes, heads
from hubport.sdk.transformers.classes import Skeleton
from hubport.sdk.transformers.files import adopt_config, reference_request
from hubport.sdk.transformers.twins import Framework, Twin

from .quirks import FAMILIES, OUTPUT_LAYERS, REFUSED
from .settings import refuse_ignored_settings

_LEAVES = {
    "kernel": "weight",
    "embedding": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "var": "running_var",
}
# A model with BatchNorm keeps its statistics in a tree beside that of its parameters.
_COLLECTIONS = ("params", "batch_stats")


def _spellings(parameter: str) -> Iterator[str]:
    *scopes, leaf = parameter.split("/")
    if scopes and scopes[0] in _COLLECTIONS:
        del scopes[0]
    yield ".".join([*scopes, _LEAVES.get(leaf, leaf)])


_FLAX = Framework("Flax", _spellings, FAMILIES, REFUSED, NOT_IN_FLAX)


def _plan(checkpoint: FlaxCheckpoint, draft: Draft) -> Conversion:
    config = adopt_config(draft, checkpoint.path)
    twin = Twin(_FLAX, draft)
    refuse_ignored_settings(draft)
    chosen = classes.choose_class(
        draft, lambda other: twin.match(checkpoint.weights, other).misfits
    )
    skeleton = classes.skeleton_of(draft, chosen.name)
    unread = _unread_output_layers(checkpoint, twin, skeleton)
    match = twin.match([name for name in checkpoint.weights if name not in unread], skeleton)
    rules: list[Rule] = [*match.rules(chosen)]
    rules += [drop(escape(n), because="unused, since the config ties it") for n in unread]
    unknown = unexplained(match.unexpected_keys, rules)
    rules += heads.unknown_heads(draft, chosen, skeleton, match.variable_of, unknown)
    absent = classes.absent_modules(draft, chosen, skeleton, match.missing)
    classes.refuse_missing(draft, chosen, match.missing, absent)

    common = reference_request(draft, config, chosen.name, absent, twin.adopt_companions(skeleton))
    request: FlaxRequest = {**common, "weights": checkpoint.files}
    return draft.finish(
        origin=f"JAX Flax{chosen.name}",
        task=chosen.task,
        tensors=checkpoint.tensors,
        rules=rules,
        target=Target(chosen.auto_class, absent_modules=absent),
        reference=Reference(FLAX, "hubport.reference.workers.flax.pretrained", request),
    )


def _unread_output_layers(checkpoint: FlaxCheckpoint, twin: Twin, skeleton: Skeleton) -> list[str]:
    """Flax ignores a stored output layer if the config ties it. transformers 5 would use it."""
    if twin.draft.settings.get("tie_word_embeddings") is False:
        return []
    tied = skeleton.tied.keys() & OUTPUT_LAYERS
    return [name for name in checkpoint.weights if twin.find_key(name, tied, skeleton.prefix)]


FAMILY = Family(
    name="transformers",
    reads=FlaxCheckpoint,
    matches=lambda checkpoint: True,
    plan=_plan,
    screen=_FLAX.screen("flax_model.msgpack"),
    takes="transformers' Flax classes, as flax_model.msgpack",
    becomes="the PyTorch twin",
    reference="the Flax class in transformers 4.57",
    page="flax.md",
)
