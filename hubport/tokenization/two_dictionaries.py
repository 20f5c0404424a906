"""One tokenizer for a model that reads the ids of one dictionary and writes those of another.

tokenizers has a single table of tokens. So its decoder is given a step for each id, which replaces
the source's token with what the target's token of that id stands for.
"""

import json
from collections.abc import Callable
from dataclasses import replace as changed
from itertools import zip_longest

import tokenizers

from hubport.tokenization.dictionary import UNK
from hubport.tokenization.steps import ANY_CHARACTER, FUSE, Step, replace
from hubport.tokenization.tokenizer import Tokenizer

_FILE = "tokenizer.json"
_OPEN, _CLOSE = "\U000e0efb", "\U000e0efc"  # unassigned, so that no vocabulary has them


def decoding_as(target: Tokenizer, source: Tokenizer) -> Tokenizer:
    """A tokenizer that encodes as `source` does, and decodes as `target` does."""
    ours, theirs = (json.loads(each.files[_FILE]) for each in (source, target))
    written = _tokens(theirs["model"])
    read = _tokens(ours["model"])
    if read == written and ours["decoder"] == theirs["decoder"]:
        return source
    # No text reaches a model with a space in it, so none can match these names.
    unused = [f"(unused {index})" for index in range(len(read), len(written))]
    _append(ours["model"], unused)

    text_of, finishing = _split_decoder(theirs["decoder"])
    renamings = [
        {"type": "Replace", "pattern": {"String": _OPEN + name + _CLOSE}, "content": text_of(token)}
        for name, token in zip_longest(read + unused, written, fillvalue=UNK)
    ]
    # On one string, the many steps take a thirtieth of the time that they would token by token.
    marking = [
        replace(rf"\A(?={ANY_CHARACTER})", _OPEN),
        replace(rf"(?<={ANY_CHARACTER})\z", _CLOSE),
    ]
    ours["decoder"] = {"type": "Sequence", "decoders": [*marking, FUSE, *renamings, *finishing]}
    content = json.dumps(ours, ensure_ascii=False, separators=(",", ":")) + "\n"
    return changed(source, files={**source.files, _FILE: content.encode()})


def _tokens(model: Step) -> list[str]:
    vocab = model["vocab"]
    if isinstance(vocab, dict):
        return sorted(vocab, key=vocab.__getitem__)
    return [name for name, _ in vocab]


def _append(model: Step, tokens: list[str]) -> None:
    vocab = model["vocab"]
    if isinstance(vocab, dict):
        vocab |= {token: index for index, token in enumerate(tokens, start=len(vocab))}
    else:
        lowest = min(score for _, score in vocab)
        vocab += [[token, lowest] for token in tokens]


def _split_decoder(decoder: Step | None) -> tuple[Callable[[str], str], list[Step]]:
    """What the decoder makes of one token, and its steps on the text that they join to."""
    if decoder is None:
        return lambda token: f" {token}", [replace(r"\A ", "")]
    steps: list[Step] = decoder.get("decoders", [decoder])
    if FUSE not in steps:  # byte-level, where a character may span tokens
        return str, steps
    at = steps.index(FUSE)
    # Like fairseq, leave the bytes of SentencePiece's fallback as their names.
    each = [step for step in steps[:at] if step["type"] != "ByteFallback"]
    model = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    document = {"model": model, "decoder": {"type": "Sequence", "decoders": each}}
    built = tokenizers.Tokenizer.from_str(json.dumps(document)).decoder
    return lambda token: str(built.decode([token])), steps[at + 1 :]
