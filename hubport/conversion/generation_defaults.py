"""`--generation`: the user's own defaults for `generate`, laid over those of the original."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hubport.conversion.draft import Conversion, json_bytes
from hubport.errors import UsageError

NAME = "generation_config.json"


def with_defaults(conversion: Conversion, given: Mapping[str, Any]) -> Conversion:
    if NAME not in conversion.files:
        raise UsageError(f"--generation does not apply to this {conversion.origin} model")
    own = json.loads(conversion.files[NAME])
    if tokens := [key for key in given if key.endswith(("_token_id", "suppress_tokens"))]:
        raise UsageError(f"--generation {tokens[0]}: the original decides on its special tokens")
    changed = {key: (value, own.get(key)) for key, value in given.items() if own.get(key) != value}
    doubts = [
        f"that {key} = {value!r} suits the model: the user made it a default for generating"
        for key, (value, _) in changed.items()
    ]
    return replace(
        conversion,
        files={**conversion.files, NAME: json_bytes(own | dict(given))},
        target=replace(conversion.target, generation=changed),
        unproved=(*conversion.unproved, *doubts),
    )
