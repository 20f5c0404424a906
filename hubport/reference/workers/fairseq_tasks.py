"""fairseq's own tasks for an encoder and a decoder, set up on the dictionaries alone.

A task is given only the options that shape its texts. Others name paths, or are evaluated.
"""

from __future__ import annotations

import argparse
import itertools
import shutil
from pathlib import Path
from typing import Any

import torch

from .fairseq_symbols import MASK, load_dictionary
from .serve import Request

_TAG_OPTIONS = (
    *("langs", "lang_pairs", "lang_tok_style", "langtoks", "langtoks_specs", "extra_data"),
    *("encoder_langtok", "decoder_langtok", "lang_tok_replacing_bos_eos"),
)
_DATA_SOURCE_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")


class Plain:
    """`translation`: a text is closed by </s>, and nothing else is added."""

    prefix: int | None = None
    """The first output, where the caller forces it."""
    closing_symbols = 1

    def __init__(self, options: dict[str, Any], request: Request) -> None:
        from fairseq.tasks.translation import TranslationConfig, TranslationTask

        self.options = options
        self.task = TranslationTask(TranslationConfig(), *_dictionaries(request))

    @property
    def dictionaries(self) -> tuple[Any, Any]:
        return self.task.source_dictionary, self.task.target_dictionary

    def opened(self, ids: Any) -> Any:
        """What the caller makes of a closed text, before the task sees it."""
        return ids

    def dataset(self, texts: list[Any]) -> Any:
        opened = [self.opened(ids) for ids in texts]
        return self.task.build_dataset_for_inference(opened, [len(ids) for ids in opened])

    def source(self, ids: Any) -> Any:
        dataset = self.dataset([ids])
        return dataset.collater([dataset[0]])["net_input"]["src_tokens"][0]

    def target(self, ids: Any) -> Any:
        return self.opened(ids)


class Bart(Plain):
    """As BART's hub interface encodes and generates."""

    def __init__(self, options: dict[str, Any], request: Request) -> None:
        super().__init__(options, request)
        self.prefix = self.task.target_dictionary.bos()
        if request["source"]["dictionary"] and options["task"] != "translation":
            for dictionary in self.dictionaries:
                dictionary.add_symbol(MASK)

    def opened(self, ids: Any) -> Any:
        return _joined([self.task.source_dictionary.bos()], ids)


class Mbart(Plain):
    closing_symbols = 2

    def __init__(self, options: dict[str, Any], request: Request) -> None:
        from fairseq.tasks.translation_from_pretrained_bart import (
            TranslationFromPretrainedBARTTask,
        )

        self.options = options
        langs = ",".join(request["langs"]) or options["langs"]
        args = argparse.Namespace(langs=langs, eval_bleu=False, **_languages(request))
        self.task = TranslationFromPretrainedBARTTask(args, *_dictionaries(request))
        self.task.args = args  # 0.12 reads it, and no longer sets it

    def opened(self, ids: Any) -> Any:
        bos = self.task.source_dictionary.bos()
        return _joined([bos] if self.options.get("prepend_bos") else [], ids)

    def target(self, ids: Any) -> Any:
        tag = self.task.target_dictionary.index(f"[{self.task.args.target_lang}]")
        return _joined(self.opened(ids), [tag])


class Multilingual(Plain):
    def __init__(self, options: dict[str, Any], request: Request) -> None:
        from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask

        Path("data").mkdir()
        for side in (request["source"], request["target"]):
            shutil.copyfile(side["dictionary"], f"data/dict.{side['language']}.txt")
        TranslationMultiSimpleEpochTask.add_args(parser := argparse.ArgumentParser())
        args = parser.parse_args(["data"])
        vars(args).update({k: options[k] for k in _TAG_OPTIONS if options.get(k) is not None})
        vars(args).update(_languages(request), seed=1, lang_dict=request["language_list"])
        if options.get("lang_dict") and not args.lang_dict:  # the dictionary has the tags
            args.langs = [args.source_lang, args.target_lang]
        self.task = TranslationMultiSimpleEpochTask.setup_task(args)
        if options.get("add_data_source_prefix_tags"):  # an option of NLLB's fork
            for dictionary, tag in itertools.product(self.dictionaries, _DATA_SOURCE_TAGS):
                dictionary.add_symbol(tag)

    def target(self, ids: Any) -> Any:
        args, manager = self.task.args, self.task.data_manager
        return manager.tgt_dataset_tranform_func(
            args.source_lang, args.target_lang, _One([ids]), args.langtoks["main"][1]
        )[0]


def set_up(architecture: str, options: dict[str, Any], request: Request) -> Plain:
    framing = _framing(architecture, options, request)
    if architecture.startswith(("bart", "mbart")):
        for dictionary, side in zip(framing.dictionaries, ("source", "target")):
            if len(dictionary) + 1 == request[side]["rows"]:  # or BART would cut that row off
                dictionary.add_symbol(MASK)
    return framing


def _framing(architecture: str, options: dict[str, Any], request: Request) -> Plain:
    task = options["task"]
    if request["source"]["dictionary"] is None:
        return Plain(options, request)
    if task == "translation_multi_simple_epoch":
        return Multilingual(options, request)
    is_tagged = task == "multilingual_denoising" and options.get("add_lang_token")
    if is_tagged or task == "translation_from_pretrained_bart":
        return Mbart(options, request)
    if task in ("denoising", "multilingual_denoising", "sentence_prediction"):
        return Bart(options, request)
    options = {**options, "task": "translation"}
    flag = request["prepend_bos"]
    prepends_bos = architecture.startswith("bart") if flag is None else flag
    return (Bart if prepends_bos else Plain)(options, request)


class _One(list):  # type: ignore[type-arg]
    """As much of a dataset as fairseq's wrappers ask for."""

    sizes = (0,)


def _dictionaries(request: Request) -> list[Any]:
    sides = (request["source"], request["target"])
    return [load_dictionary(side["dictionary"], side["rows"]) for side in sides]


def _languages(request: Request) -> dict[str, str]:
    return {f"{side}_lang": request[side]["language"] for side in ("source", "target")}


def _joined(*parts: Any) -> Any:
    return torch.cat([torch.as_tensor(part, dtype=torch.long) for part in parts])
