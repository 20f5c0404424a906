"""Further steps around a finished tokenizer, as Moses stands around any subword model."""

import json
from collections.abc import Sequence
from dataclasses import replace

from hubport.tokenization.steps import Step
from hubport.tokenization.tokenizer import Tokenizer


def surrounded(
    tokenizer: Tokenizer, normalizers: Sequence[Step], decoders: Sequence[Step]
) -> Tokenizer:
    """`normalizers` come before its own, and `decoders` after its own, which end in one string."""
    document = json.loads(tokenizer.files["tokenizer.json"])
    normalizers = [*normalizers, *_steps(document["normalizer"], "normalizers")]
    decoders = [*_steps(document["decoder"], "decoders"), *decoders]
    document["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    document["decoder"] = {"type": "Sequence", "decoders": decoders}
    content = json.dumps(document, ensure_ascii=False, separators=(",", ":")) + "\n"
    return replace(tokenizer, files={**tokenizer.files, "tokenizer.json": content.encode()})


def _steps(step: Step | None, key: str) -> list[Step]:
    return step.get(key, [step]) if step else []
