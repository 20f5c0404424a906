"""What a tokenizer's files say twice. transformers 5 reads one copy, and other readers the other.

transformers 4 and the tokenizers library obey all of tokenizer.json, and some tools read vocab.txt.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import tokenizers
import transformers

from hubport.parity.findings import Findings, differences, first_fault
from hubport.parity.probes import PAIRS
from hubport.parity.special_tokens import is_rebuilt
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.vocabulary import Vocabulary, digests_of

PARTS_SHOWN = 3
_OTHER_READERS = "that readers other than transformers 5 get the original's tokenizer"
_REWRITTEN = (" in tokenizer.json", "tokenizer_class in tokenizer_config.json")


def compare_files(tokenizer: Any, tokens: Sequence[str | None], original: Vocabulary) -> Findings:
    """They must agree with the loaded tokenizer, whose `tokens` are given by id."""
    folder = Path(tokenizer.name_or_path)
    findings = Findings(unproved=list(_doubts(folder, tokenizer, original)))
    if original.entries is not None:
        faults = _contradictions(folder, tokenizer, tokens, original)
        findings += first_fault("tokenizer files", faults, "no contradiction among them")
    return findings


def _contradictions(
    folder: Path, tokenizer: Any, tokens: Sequence[str | None], original: Vocabulary
) -> Iterator[str]:
    name = _read_config(folder).get("tokenizer_class")
    if name not in (None, original.stated_class) and not _is_class(name):
        yield f"tokenizer_config.json names the class {name}, which transformers lacks"
    if original.decoded_by:  # transformers wrote these files, and they are carried over
        return
    if (written := folder / "tokenizer.json").is_file():
        yield from _added_otherwise(written, tokenizer)
        if is_rebuilt(tokenizer):
            yield from _encoded_otherwise(written, tokenizer, original)
    if (listed := folder / "vocab.txt").is_file():
        lines = listed.read_bytes().decode().removesuffix("\n").split("\n")
        yield from differences(lines, Listing.of(tokens), "id {} in vocab.txt".format)


def _doubts(folder: Path, tokenizer: Any, original: Vocabulary) -> Iterator[str]:
    """Where a file that was carried over differs from the source's, or from the others.

    The loaded tokenizer is proved, so this is no fault. But it reads only a part of these files.
    """
    if original.decoded_by and (written := folder / "tokenizer.json").is_file():
        for difference in islice(_added_otherwise(written, tokenizer), 1):
            yield f"{_OTHER_READERS}, because {difference}"
    ours = digests_of(folder) if original.files else {}
    changed = [part for part, theirs in original.files.items() if ours.get(part, theirs) != theirs]
    if not is_rebuilt(tokenizer) and original.stated_class != "PreTrainedTokenizerFast":
        # It was rewritten to load as written, and so is all of what was proved.
        changed = [part for part in changed if not part.endswith(_REWRITTEN)]
    if changed := [part for part in changed if not part.startswith("model_input_names ")]:
        parts = ", ".join(changed[:PARTS_SHOWN])
        yield f"{_OTHER_READERS}, because {parts} is not as in the source"


def _is_class(name: str) -> bool:
    return hasattr(transformers, name) or hasattr(transformers, name.removesuffix("Fast"))


def _read_config(folder: Path) -> Any:
    path = folder / "tokenizer_config.json"
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _added_otherwise(path: Path, tokenizer: Any) -> Iterator[str]:
    listed = json.loads(path.read_bytes()).get("added_tokens", [])
    written = {str(token.pop("id")): token for token in listed}
    if len(written) < len(listed):
        yield "two added tokens of tokenizer.json have the same id"
    # Without a list of its own, tokenizer_config.json still resets the tokens that it names.
    stated = _read_config(path.parent).get("added_tokens_decoder") or {
        str(index): token.__getstate__()
        for index, token in tokenizer.added_tokens_decoder.items()
        if str(index) in written
    }
    for index in sorted(written.keys() | stated.keys()):
        one, other = written.get(index, {}), stated.get(index, {})
        if keys := sorted(k for k in one.keys() | other.keys() if one.get(k) != other.get(k)):
            yield f"the two JSON files differ in {', '.join(keys)} of the added token {index}"


def _encoded_otherwise(path: Path, tokenizer: Any, original: Vocabulary) -> Iterator[str]:
    written: Any = tokenizers.Tokenizer.from_file(str(path))
    examples = [*original.decodings, *(t.in_text for t in original.added if t.in_text)]
    for text in (*([example.text] for example in examples), *PAIRS):
        both = (written.encode(*text), tokenizer(*text, verbose=False).encodings[0])
        one, other = ((each.ids, each.type_ids, each.tokens) for each in both)
        if one != other:
            yield f"tokenizer.json encodes {text[0]!r:.60} otherwise than the loaded class does"
    for example in original.decodings:
        if written.decode(example.ids, skip_special_tokens=False).split() != example.text.split():
            yield f"tokenizer.json does not decode {example.text!r:.60} as the original does"
