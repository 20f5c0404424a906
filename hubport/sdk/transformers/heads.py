"""Telling a head that no class of transformers has from a change to the model itself."""

import re
from collections.abc import Collection, Mapping

from hubport.conversion.draft import Draft
from hubport.conversion.other_heads import drop_unknown_heads
from hubport.mapping.rules import Drop
from hubport.sdk.transformers.classes import ModelClass, Skeleton


def unknown_heads(
    draft: Draft,
    chosen: ModelClass,
    skeleton: Skeleton,
    stored: Mapping[str, str],
    unknown: Collection[str],
) -> list[Drop]:
    """With `--task` or `--part`, drop those of the `unknown` names that are in no module in use.

    `stored` has the name in the checkpoint of each tensor of the class. An unknown tensor in the
    encoder or in the chosen head changes what that computes, so it stays, and is refused.
    """
    # Without the base model's scope, the root is the encoder, and everything lies inside it.
    in_use = tuple({_top_module(key, name, skeleton) for key, name in stored.items()})
    outside = [name for name in unknown if not name.startswith(in_use)]
    return drop_unknown_heads(draft, outside)


def is_in_base_model(key: str, skeleton: Skeleton) -> bool:
    scope = f"{skeleton.prefix}."
    return key.startswith(scope) or not any(each.startswith(scope) for each in skeleton.shapes)


def _top_module(key: str, stored: str, skeleton: Skeleton) -> str:
    """The start of the `stored` name, up to and with the base model's scope or the head's."""
    is_base = is_in_base_model(key, skeleton)
    module = re.escape(skeleton.prefix if is_base else key.partition(".")[0])
    # Keras puts the model's own name first, and may spell a scope `mlm___cls`.
    found = re.match(rf"(.*?([./]|___))??{module}[./]|[^/]*/|", stored)
    return found[0] if found else ""
