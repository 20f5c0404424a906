"""The languages of a multilingual model. Their order gives each tag its row."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hubport.conversion.draft import Draft
from hubport.conversion.text_files import Text
from hubport.errors import SourceError
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.text import read_bytes, read_text, tidy

_LANGUAGE = re.compile(r"\w[\w.+-]{0,39}")


@dataclass(frozen=True)
class Languages:
    names: list[str]
    language_list: Path | None = None
    """The file that lists them, where it has the name that the checkpoint records."""
    dictionary: Path | None = None
    """The file that has their tags already, where only that tells them."""


def names_in(option: object) -> list[str]:
    """fairseq keeps a list as one, or as the flag's text."""
    names = option.split(",") if isinstance(option, str) else option
    return [str(name) for name in names] if isinstance(names, list) else []


def chosen_language(
    checkpoint: FairseqCheckpoint, draft: Draft, key: str, default: str | None = None
) -> str | None:
    """The user's `source_lang` or `target_lang`, else the checkpoint's, else the `default`."""
    if stored := checkpoint.task.get(key):
        draft.settings.record("checkpoint", **{key: stored})
    elif default or key in draft.settings:
        draft.settings.record("assumed", **{key: default or ""})
    name: str | None = draft.settings.get(key)
    if name:
        _check_name(key, name)
    if name and name != (stored or default):
        recorded = f"the checkpoint records {stored}" if stored else "the checkpoint records none"
        draft.hint(key, name, f"that {key} is {name}, as the user gave it: {recorded}")
    return name


def refuse_reversal(checkpoint: FairseqCheckpoint, source: str | None, target: str | None) -> None:
    """A model of one pair may have its languages renamed, but it cannot translate backwards."""
    reads, writes = (checkpoint.task.get(key) for key in ("source_lang", "target_lang"))
    if (source != reads and source == writes) or (target != writes and target == reads):
        raise SourceError(
            f"the checkpoint was trained with source_lang {reads} and target_lang {writes}, "
            f"so it does not translate from {source} into {target}",
            hint="leave out --set source_lang and --set target_lang",
        )


def required_langs(
    checkpoint: FairseqCheckpoint, draft: Draft, *, is_sorted: bool = False
) -> list[str]:
    """For a task that has nothing but `langs` to tell its tags. `is_sorted` if it sorts them."""
    given, recorded = (
        names_in(each.get("langs") or None) for each in (draft.recipe.set, checkpoint.task)
    )
    if is_sorted:
        given, recorded = sorted(set(given)), sorted(set(recorded))
    if given and recorded and given != recorded:
        raise SourceError(
            f"--set langs contradicts the checkpoint, whose tags are {','.join(recorded)}",
            hint="leave out --set langs",
        )
    if not recorded:
        draft.hint("langs", given, "which row each language's tag has, as the user gave langs")
    if not (names := recorded or given):
        raise SourceError(
            f"the task {checkpoint.task['_name']} adds a tag for each language, "
            "and the checkpoint does not record langs, so the tags have no known order",
            hint="--set langs=de,en,… with every language, as training had them",
        )
    for name in names:
        _check_name("one of langs", name)
    return names


def find_languages(
    checkpoint: FairseqCheckpoint, draft: Draft, trained: set[str], tag_style: str
) -> Languages:
    """As `translation_multi_simple_epoch` lists them. `trained` are those of its pairs."""
    options = checkpoint.task
    if not (recorded := options.get("lang_dict")):
        return Languages(names_in(options.get("langs")) or sorted(trained))
    # Never a file that only has a likely name: both sides would take its order, and agree.
    named = draft.companions.find(_pattern_for(recorded))
    if path := named or _given_list(draft, trained):
        return Languages(read_text(draft.depend_on(path, Text.LIST)).split(), language_list=named)
    if fixed := options.get("fixed_dictionary"):
        path = draft.companions.find(_pattern_for(fixed), "model_dict*.txt")
        if path and trained <= set(tagged := _tagged_in(path, tag_style)):
            return Languages(tagged, dictionary=path)
    raise SourceError(
        f"the order of the language tags is in {PurePosixPath(str(recorded)).name}, "
        "which is not beside the checkpoint",
        hint="name that file, whatever it is called now, with --tokenizer",
    )


def _given_list(draft: Draft, trained: set[str]) -> Path | None:
    def is_list(path: Path) -> bool:
        lines = tidy(read_bytes(path)).decode(errors="replace").splitlines()
        names = {line.strip() for line in lines} - {""}
        return trained <= names and all(map(_LANGUAGE.fullmatch, names))

    path = next((path for path in draft.companions.given if path.is_file() and is_list(path)), None)
    if path:
        doubt = f"that {path.name} lists the languages in the order of training"
        draft.hint("lang_dict", path, doubt)
    return path


def _tagged_in(dictionary: Path, tag_style: str) -> list[str]:
    before, after = map(re.escape, tag_style.split("{}"))
    tag = re.compile(f"{before}({_LANGUAGE.pattern})(?<!_dae)(?<!_mined){after}")
    return [found[1] for found in map(tag.fullmatch, Dictionary.read(dictionary).symbols) if found]


def _pattern_for(recorded_path: object) -> str:
    return glob.escape(PurePosixPath(str(recorded_path)).name)


def _check_name(option: str, name: object) -> None:
    if not _LANGUAGE.fullmatch(str(name)):
        raise SourceError(f"{option} is {name!r:.60}, which is no name of a language")
