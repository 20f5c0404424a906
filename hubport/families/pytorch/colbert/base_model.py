"""Where the backbone's config and the tokenizer come from: the folder, the user, or the Hub."""

import re
from dataclasses import dataclass
from pathlib import Path

from hubport.sdk import HUB_ID, Draft, SourceError

from .checkpoint import ColbertCheckpoint

VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "sentencepiece.bpe.model", "spm.model")
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")

# The Hub's oldest models had no owner when these checkpoints named them.
_OWNERS = {
    r"bert-(base|large)-[a-z-]+": "google-bert",
    r"(xlm-)?roberta-(base|large)": "FacebookAI",
}


@dataclass(frozen=True)
class BaseFiles:
    config: Path
    tokenizer: Path
    """A folder."""
    has_own_config: bool
    has_own_tokenizer: bool
    is_tokenizer_fetched: bool


def find_base_files(checkpoint: ColbertCheckpoint, draft: Draft) -> BaseFiles:
    # A v2 folder's files are part of the checkpoint. Those beside a `.dnn` merely lie there.
    own = checkpoint.path.parent if checkpoint.version == 2 else None
    config = _first_in(own, "config.json") or draft.companions.find("config.json")
    vocabulary = _find_vocabulary(checkpoint, own, draft)

    wanted = {"backbone config": config, "tokenizer": vocabulary}
    borrowed = " and ".join(name for name, path in wanted.items() if not path or path.parent != own)
    base, is_fetched = "the base model whose files were given", not vocabulary
    if not (config and vocabulary):
        absent = " and ".join(name for name, path in wanted.items() if not path)
        repo, folder = _fetch_base(checkpoint, draft, absent)
        config = config or _first_in(folder, "config.json")
        vocabulary = vocabulary or _first_in(folder, *VOCABULARIES)
        if not (config and vocabulary):
            raise SourceError(f"{repo} lacks the {absent}", hint="name a folder with --tokenizer")
        base = f"the base model {repo}"
    if borrowed:
        files = {"config": config, "tokenizer": vocabulary.parent}
        draft.hint("base_model", files, f"that it was trained with the {borrowed} of {base}")
    elif draft.companions.given:
        draft.notes.append("--tokenizer was not used: the checkpoint has its own files.")
    tokenizer = vocabulary.parent
    return BaseFiles(config, tokenizer, config.parent == own, tokenizer == own, is_fetched)


def _find_vocabulary(checkpoint: ColbertCheckpoint, own: Path | None, draft: Draft) -> Path | None:
    """A file that the user names replaces the checkpoint's own. A folder only fills a gap."""
    companions, names = draft.companions, (*VOCABULARIES, "merges.txt")
    first = ["spm.model"] if checkpoint.rows_under("deberta") else []
    folder = companions.gathered([*first, *names], (*names, *_TOKENIZER_SETTINGS))
    is_named = any(path.name in VOCABULARIES for path in companions.given)
    preferred = folder or (None if is_named else own)
    return _first_in(preferred, *VOCABULARIES) or companions.find(*VOCABULARIES)


def hub_name(name: object) -> str | None:
    """The Hub repo that a checkpoint means by `name`, or None for a path."""
    if not isinstance(name, str):
        return None
    for pattern, owner in _OWNERS.items():
        if re.fullmatch(pattern, name):
            return f"{owner}/{name}"
    return name if HUB_ID.fullmatch(name) and not Path(name).exists() else None


def _fetch_base(checkpoint: ColbertCheckpoint, draft: Draft, absent: str) -> tuple[str, Path]:
    repo = next(filter(None, map(hub_name, checkpoint.base_names)), None)
    if repo is None or draft.companions.fetch is None:
        raise SourceError(
            f"{checkpoint.path.name} comes without its {absent}, "
            "and names no base model that can be fetched from the Hub",
            hint="name the base model's folder or Hub repo with --tokenizer",
        )
    return repo, draft.companions.fetch(repo)


def _first_in(folder: Path | None, *names: str) -> Path | None:
    return next(filter(Path.is_file, map(folder.joinpath, names)), None) if folder else None
