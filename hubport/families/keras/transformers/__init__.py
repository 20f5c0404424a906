"""The variables of any of transformers' TensorFlow classes become its PyTorch twin's tensors."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from hubport.sdk import TENSORFLOW, Conversion, Draft, Family, Reference, Target, unexplained
from hubport.sdk.keras import NOT_IN_TENSORFLOW, KerasCheckpoint, KerasRequest
from hubport.sdk.rules import Rule, Rules, summarised
from hubport.sdk.transformers import classes, heads
from hubport.sdk.transformers.files import adopt_config, record_config, reference_request
from hubport.sdk.transformers.twins import Framework, Twin

from . import own_models, towers
from .names import spellings
from .quirks import FAMILIES, REFUSED

_KERAS = Framework("TensorFlow", spellings, FAMILIES, REFUSED, NOT_IN_TENSORFLOW)


def _plan(checkpoint: KerasCheckpoint, draft: Draft) -> Conversion:
    config = _adopt_config(checkpoint, draft)
    twin, model_type = Twin(_KERAS, draft), draft.settings["model_type"]
    variables = checkpoint.weights
    hinted = _class_in_scope(variables, model_type)
    if part := checkpoint.part:
        towers.fit_config(checkpoint, draft, hinted)
    if own_models.may_be_foreign(checkpoint):
        known = classes.family_classes(model_type)
        bare = min(known, key=lambda each: each.auto_class != "AutoModel")
        if not twin.match(variables, classes.skeleton_of(draft, bare.name)).variable_of:
            raise own_models.foreign(checkpoint)
    chosen = classes.choose_class(
        draft, lambda other: twin.match(variables, other).misfits, hinted=hinted, is_part=bool(part)
    )
    match = twin.match(variables, skeleton := classes.skeleton_of(draft, chosen.name))
    rules: list[Rule | Rules] = [checkpoint.leftovers, *match.rules(chosen)]
    unknown = unexplained(match.unexpected_keys, rules)
    encoder = [v for key, v in match.variable_of.items() if heads.is_in_base_model(key, skeleton)]
    own_models.refuse_own_head(checkpoint, draft, encoder, match.variable_of.values())
    head = sorted(set(match.variable_of.values()) - set(encoder))
    is_h5 = isinstance(checkpoint.files, dict)  # whose top layers show it, as above
    if head and not (is_h5 or hinted == chosen.name or _class_in_scope(head, model_type)):
        draft.unproved.append(
            f"that the model uses {summarised(head)} as a {chosen.name} does: their names do not "
            "show that transformers made them, and a head of one's own may read other states"
        )
    apart = checkpoint.filed_apart(unknown, encoder)
    rules += heads.unknown_heads(draft, chosen, skeleton, match.variable_of, apart)
    absent = classes.absent_modules(draft, chosen, skeleton, match.missing)
    classes.refuse_missing(draft, chosen, match.missing, absent)

    tokenizer = twin.adopt_companions(skeleton)
    common = reference_request(draft, config, chosen.name, absent, tokenizer)
    request: KerasRequest = {
        **common,
        "weights": checkpoint.files,
        "part": part.path if part else (),
        "is_wrapped": checkpoint.is_wrapped,
    }
    return draft.finish(
        origin=f"TensorFlow TF{chosen.name}",
        task=chosen.task,
        tensors=checkpoint.tensors,
        rules=rules,
        target=Target(chosen.auto_class, absent_modules=absent),
        reference=Reference(TENSORFLOW, "hubport.reference.workers.keras.pretrained", request),
    )


def _adopt_config(checkpoint: KerasCheckpoint, draft: Draft) -> Path:
    if config := towers.config_of_part(checkpoint, draft):
        record_config(draft, config, "checkpoint")
        return config
    if own_models.may_be_foreign(checkpoint) and not (
        checkpoint.path.name.startswith("tf_model") or draft.companions.find_all("config.json")
    ):
        raise own_models.foreign(checkpoint)
    return adopt_config(draft, draft.companions.checkpoint)


def _class_in_scope(variables: Collection[str], model_type: str) -> str | None:
    """Keras names a model after its class: `tf_bert_for_masked_lm_1`."""
    names = {f"tf{each.name.lower()}": each.name for each in classes.family_classes(model_type)}
    scopes = (re.sub(r"_\d+$|_", "", scope) for name in variables for scope in name.split("/"))
    # Variables that it shares with another model may bear that one's name.
    counts = Counter(names[scope] for scope in scopes if scope in names)
    return max(counts, key=counts.__getitem__, default=None)


FAMILY = Family(
    name="transformers",
    reads=KerasCheckpoint,
    matches=lambda checkpoint: True,
    plan=_plan,
    screen=_KERAS.screen("tf_model.h5"),
    takes="transformers' TF classes, as tf_model.h5, SavedModel or object checkpoint",
    becomes="the PyTorch twin",
    reference="the TF class in transformers 4.57",
    page="keras.md",
)
