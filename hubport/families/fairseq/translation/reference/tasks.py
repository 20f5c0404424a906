"""fairseq's own tasks for an encoder and a decoder, set up on the dictionaries alone.

A task is given only the options that shape its texts. Others name paths, or are evaluated.
"""

from __future__ import annotations

import argparse
import itertools
import shutil
from pathlib import Path
from typing import Any, Final, Sequence

import torch

from hubport.reference.workers import disclosures
from hubport.reference.workers.fairseq.setup import language, names_in
from hubport.reference.workers.fairseq.symbols import MASK, load_dictionary

from . import Seq2SeqRequest

_TAG_OPTIONS = (
    *("langs", "lang_pairs", "lang_tok_style", "langtoks", "langtoks_specs", "extra_data"),
    *("encoder_langtok", "decoder_langtok", "lang_tok_replacing_bos_eos"),
)
_DATA_SOURCE_TAGS = ("<MINED_DATA>", "<MMT_BT_DATA>", "<SMT_BT_DATA>")
_SIDES: Final = ("source", "target")
_DENOISING = ("denoising", "multilingual_denoising")
_STOCK_TASKS = (
    *("translation", "translation_from_pretrained_bart", "translation_multi_simple_epoch"),
    *("sentence_prediction", *_DENOISING),
)


class Plain:
    """`translation`: a text is closed by </s>, and nothing else is added."""

    prefix: int | None = None
    """The first output, where the caller forces it."""
    closing_symbols = 1
    joint = " </s> "
    """What stands between the two texts of a pair."""
    tags: Sequence[str] = ()
    """The symbols that the task adds for its languages."""

    def __init__(
        self, options: dict[str, Any], request: Seq2SeqRequest, tags: Sequence[str] = ()
    ) -> None:
        from fairseq.tasks.translation import TranslationConfig, TranslationTask

        self.languages = _languages(options)
        self.task = TranslationTask(TranslationConfig(), *_dictionaries(request))
        if tags:
            self.tags = tags
            disclosures.patch("the tags and <mask> of pretraining, which the task does not add")
            for dictionary, symbol in itertools.product(self.dictionaries, (*tags, MASK)):
                dictionary.add_symbol(symbol)

    @property
    def dictionaries(self) -> tuple[Any, Any]:
        return self.task.source_dictionary, self.task.target_dictionary

    def opened(self, ids: Any) -> Any:
        """What the caller makes of a closed text, before the task sees it."""
        return ids

    def source(self, ids: Any) -> Any:
        opened = self.opened(ids)
        dataset = self.task.build_dataset_for_inference([opened], [len(opened)])
        return dataset.collater([dataset[0]])["net_input"]["src_tokens"][0]

    def target(self, ids: Any) -> Any:
        return self.opened(ids)


class Bart(Plain):
    """As BART's hub interface encodes and generates."""

    def __init__(
        self, options: dict[str, Any], request: Seq2SeqRequest, tags: Sequence[str] = ()
    ) -> None:
        super().__init__(options, request, tags)
        disclosures.patch("the <s> that BART's hub interface puts before a text and an output")
        self.prefix = self.task.target_dictionary.bos()
        if request["source"]["dictionary"] and options["task"] != "translation":
            for dictionary in self.dictionaries:
                dictionary.add_symbol(MASK)

    def opened(self, ids: Any) -> Any:
        return _joined([self.task.source_dictionary.bos()], ids)


class Classifier(Bart):
    """`sentence_prediction`, whose options name the symbols before a text and between two."""

    def __init__(
        self, options: dict[str, Any], request: Seq2SeqRequest, tags: Sequence[str] = ()
    ) -> None:
        super().__init__(options, request, tags)
        words = self.task.source_dictionary
        self.first = disclosures.hint("init_token", options.get("init_token"))
        separator = disclosures.hint("separator_token", options.get("separator_token"))
        if separator is not None:
            self.joint = f" </s> {words[separator]} "

    def opened(self, ids: Any) -> Any:
        return _joined([] if self.first is None else [self.first], ids)


class Mbart(Plain):
    closing_symbols = 2

    def __init__(self, options: dict[str, Any], request: Seq2SeqRequest) -> None:
        from fairseq.tasks.translation_from_pretrained_bart import TranslationFromPretrainedBARTTask

        self.options = options
        langs = names_in(options.get("langs") or disclosures.hint("langs"))
        self.languages = _languages(options, langs[0], langs[0])
        self.tags = [f"[{language}]" for language in langs]
        args = argparse.Namespace(langs=",".join(langs), eval_bleu=False, **self.languages)
        self.task = TranslationFromPretrainedBARTTask(args, *_dictionaries(request))
        self.task.args = args  # 0.12 reads it, and no longer sets it

    def opened(self, ids: Any) -> Any:
        bos = self.task.source_dictionary.bos()
        return _joined([bos] if self.options.get("prepend_bos") else [], ids)

    def target(self, ids: Any) -> Any:
        tag = self.task.target_dictionary.index(f"[{self.task.args.target_lang}]")
        return _joined(self.opened(ids), [tag])


class Multilingual(Plain):
    def __init__(self, options: dict[str, Any], request: Seq2SeqRequest) -> None:
        from fairseq.data.multilingual.multilingual_utils import get_lang_tok
        from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask

        self.languages = _languages(options, *names_in(options["lang_pairs"])[0].split("-"))
        Path("data").mkdir()
        for side in _SIDES:
            language = self.languages[f"{side}_lang"]
            shutil.copyfile(str(request[side]["dictionary"]), f"data/dict.{language}.txt")
        TranslationMultiSimpleEpochTask.add_args(parser := argparse.ArgumentParser())
        args = parser.parse_args(["data"])
        vars(args).update({k: options[k] for k in _TAG_OPTIONS if options.get(k) is not None})
        vars(args).update(self.languages, seed=1, lang_dict=request["language_list"])
        if options.get("lang_dict") and not args.lang_dict:
            args.lang_dict = disclosures.hint("lang_dict")
        if options.get("lang_dict") and not args.lang_dict:  # the dictionary has the tags
            args.langs = [args.source_lang, args.target_lang]
        self.task = TranslationMultiSimpleEpochTask.setup_task(args)
        self.tags = [get_lang_tok(name, args.lang_tok_style) for name in self.task.langs]
        if options.get("add_data_source_prefix_tags"):
            self.tags = [*self.tags, *_DATA_SOURCE_TAGS]
            disclosures.patch("the tags of data sources, which the fork that trained NLLB adds")
            for dictionary, tag in itertools.product(self.dictionaries, _DATA_SOURCE_TAGS):
                dictionary.add_symbol(tag)

    def target(self, ids: Any) -> Any:
        args, manager = self.task.args, self.task.data_manager
        return manager.tgt_dataset_tranform_func(
            args.source_lang, args.target_lang, _One([ids]), args.langtoks["main"][1]
        )[0]


def set_up(architecture: str, options: dict[str, Any], request: Seq2SeqRequest) -> Plain:
    framing = _framing(options, request)
    if architecture.startswith(("bart", "mbart")):
        for dictionary, side in zip(framing.dictionaries, (request["source"], request["target"])):
            if len(dictionary) + 1 == side["rows"]:
                disclosures.patch("BART keeps its last row as <mask>, where fairseq cuts it off")
                dictionary.add_symbol(MASK)
    return framing


def _framing(options: dict[str, Any], request: Seq2SeqRequest) -> Plain:
    if (task := options["task"]) not in _STOCK_TASKS:
        options = {**options, "task": (task := disclosures.hint("task"))}
    is_tagged = task == "multilingual_denoising" and options.get("add_lang_token")
    is_mbart = is_tagged or task == "translation_from_pretrained_bart"
    if is_mbart or task == "translation_multi_simple_epoch":
        if request["source"]["dictionary"] is None:  # so the tags have no ids
            return Plain(options, request)
        return (Mbart if is_mbart else Multilingual)(options, request)
    if langs := disclosures.hint("langs"):  # the rows of tags that this task does not add
        if disclosures.hint("add_lang_token"):
            return Mbart({**options, "langs": langs}, request)
        return _untagged(options, request, [f"[{language}]" for language in langs])
    return _untagged(options, request, ())


def _untagged(options: dict[str, Any], request: Seq2SeqRequest, tags: Sequence[str]) -> Plain:
    if (task := options["task"]) == "sentence_prediction" or task in _DENOISING:
        framing = (Bart if task in _DENOISING else Classifier)(options, request, tags)
        framing.languages = {}  # these tasks have no direction, whatever flags were saved
        return framing
    return (Bart if disclosures.hint("prepend_bos") else Plain)(options, request, tags)


class _One(list):  # type: ignore[type-arg]
    """As much of a dataset as fairseq's wrappers ask for."""

    sizes = (0,)


def _dictionaries(request: Seq2SeqRequest) -> list[Any]:
    return [load_dictionary(request[side]["dictionary"], request[side]["rows"]) for side in _SIDES]


def _languages(
    options: dict[str, Any], source: str | None = None, target: str | None = None
) -> dict[str, str]:
    defaults = {"source_lang": source, "target_lang": target}
    chosen = {key: language(options, key, default) for key, default in defaults.items()}
    return {key: name for key, name in chosen.items() if name}


def _joined(*parts: Any) -> Any:
    return torch.cat([torch.as_tensor(part, dtype=torch.long) for part in parts])
