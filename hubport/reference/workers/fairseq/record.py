"""What a fairseq checkpoint itself records of the way from text to symbols."""

from __future__ import annotations

import argparse
import functools
import zipfile
from pathlib import Path
from typing import IO, Any, Mapping

from ..torch_loading import Inert, _Unpickler, plain
from ..wire import File

_MOSES_SWITCHES = ("moses_no_dash_splits", "moses_no_escape")
_PICKLES_BEFORE_CONTENT = 3  # in torch's old format: a magic number, a version, the platform


def recorded_flags(checkpoint: File, language: str | None) -> dict[str, Any]:
    """Those of fairseq's encoders, without their files, whose paths are another machine's."""
    subwords, words = (_section(checkpoint, name) for name in ("bpe", "tokenizer"))
    flags = {"bpe": subwords["_name"], "tokenizer": words["_name"]}
    if flags["bpe"] == "subword_nmt":
        flags["bpe_separator"] = subwords.get("bpe_separator") or "@@"
    if flags["tokenizer"] == "moses":
        language = language or words.get("source_lang")
        flags.update(source_lang=language, target_lang=language)
        flags.update({switch: bool(words.get(switch)) for switch in _MOSES_SWITCHES})
    return flags


def _section(checkpoint: File, name: str) -> dict[str, Any]:
    """Like fairseq, prefer `args`: one flat Namespace that stands for every section."""
    saved = _configs(checkpoint)
    options = saved["args"] or _as_mapping(saved["cfg"]).get(name)
    options = {key: value for key, value in _as_mapping(options).items() if value != "???"}
    kind = None if saved["args"] else options.get("_name")
    return {**options, "_name": kind or options.get(name)}


def _as_mapping(options: Any) -> Mapping[str, Any]:
    if isinstance(options, argparse.Namespace):
        return vars(options)
    return options if isinstance(options, dict) else {}


class _WithoutTensors(_Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_torch = module.partition(".")[0] == "torch"
        return type("Inert", (Inert,), {}) if is_torch else super().find_class(module, name)

    def persistent_load(self, _: Any) -> None:
        return None


@functools.lru_cache(maxsize=None)
def _configs(checkpoint: File) -> dict[str, Any]:
    """Reads the pickle alone. torch.load would read all weights of an old file once more."""

    def read(file: IO[bytes]) -> Any:
        return _WithoutTensors(file, encoding="utf-8").load()

    with Path(checkpoint).open("rb") as file:
        if file.read(2) == b"PK":
            with zipfile.ZipFile(file) as archive:
                name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
                saved = read(archive.open(name))
        else:
            file.seek(0)
            *_, saved = (read(file) for _ in range(_PICKLES_BEFORE_CONTENT + 1))
    return {key: plain(saved.get(key)) for key in ("args", "cfg")}
