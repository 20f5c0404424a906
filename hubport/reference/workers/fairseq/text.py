"""fairseq's own way from raw text to the symbols of a dictionary, and back."""

from __future__ import annotations

import argparse
import importlib.util
import io
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .. import disclosures

_MOSES_SWITCHES = ("moses_no_dash_splits", "moses_no_escape")


def recorded_flags(args: Any, cfg: Any) -> dict[str, Any]:
    """A checkpoint's flags for its encoders, without their files, which are another machine's."""

    def section(name: str) -> dict[str, Any]:
        """Like fairseq, prefer `args`: one flat Namespace that stands for every section."""
        saved = _as_dict(args or _as_dict(cfg).get(name))
        options = {key: value for key, value in saved.items() if value != "???"}
        kind = None if args else options.get("_name")
        return {**options, "_name": kind or options.get(name)}

    subwords, words = section("bpe"), section("tokenizer")
    flags = {"bpe": subwords["_name"], "tokenizer": words["_name"]}
    if flags["bpe"] == "subword_nmt":
        flags["bpe_separator"] = subwords.get("bpe_separator") or "@@"
    if flags["tokenizer"] == "moses":
        flags.update(dict.fromkeys(("source_lang", "target_lang"), words.get("source_lang")))
        flags.update({switch: bool(words.get(switch)) for switch in _MOSES_SWITCHES})
    return flags


def _as_dict(options: Any) -> dict[str, Any]:
    if isinstance(options, argparse.Namespace):
        return vars(options)
    return options if isinstance(options, dict) else {}


def needs_stand_in(flags: dict[str, Any]) -> bool:
    """fastBPE has no wheel. fairseq's encoder for it gets subword-nmt, which has the same rules."""
    return flags.get("bpe") == "fastbpe" and not importlib.util.find_spec("fastBPE")


def build_subwords(flags: dict[str, Any]) -> Any:
    """fairseq's own `encode` and `decode`, from the flags that it would be given."""
    from fairseq.data import encoders

    args = argparse.Namespace(**{"bpe": None, "tokenizer": None, **flags})
    if stands_in := needs_stand_in(flags):
        disclosures.patch("fastBPE: subword-nmt applies its codes, by the same rules")
        sys.modules["fastBPE"] = SimpleNamespace(fastBPE=_FastBpe)  # type: ignore[assignment]
    subwords = encoders.build_bpe(args) or _Words()
    if stands_in:
        del sys.modules["fastBPE"]
    tokenizer = encoders.build_tokenizer(args)
    return _Tokenized(tokenizer, subwords) if tokenizer else subwords


class _Words:
    """No subword model: the dictionary splits on whitespace."""

    def encode(self, text: str) -> str:
        return text

    decode = encode


class _Tokenized:
    """A tokenizer such as Moses around a subword model, in the order of fairseq's hub interface."""

    def __init__(self, tokenizer: Any, subwords: Any) -> None:
        self.tokenizer, self.subwords = tokenizer, subwords

    def encode(self, text: str) -> str:
        return str(self.subwords.encode(self.tokenizer.encode(text)))

    def decode(self, line: str) -> str:
        return str(self.tokenizer.decode(self.subwords.decode(line)))


class _FastBpe:
    def __init__(self, codes: str) -> None:
        from subword_nmt.apply_bpe import BPE

        lines = Path(codes).read_text(encoding="utf-8").rstrip("\n").split("\n")
        merges = (line.rstrip(" ").rpartition(" ")[0] for line in lines)
        self.bpe = BPE(io.StringIO("\n".join(["#version: 0.2", *merges])))

    def apply(self, lines: list[str]) -> list[str]:
        return [" ".join(self._cut(word) for word in line.split(" ") if word) for line in lines]

    def _cut(self, word: str) -> str:
        if "\0" not in word:
            return " ".join(self.bpe.segment_tokens([word]))
        # fastBPE reads a C string: from the character before a NUL on, all is one piece.
        stop = max(word.index("\0") - 1, 0)
        return " ".join([*self.bpe.segment_tokens([word[:stop] + "\0"])[:-1], word[stop:]])
