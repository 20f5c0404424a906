"""BigBird's tokenizer: SentencePiece alone, once line feeds are substituted."""

from hubport.sdk import SourceError, UsageError
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.vocabulary import CASING, Described, require_rows
from hubport.sdk.tokenizers import Pieces, Tokenizer, albert, replace, surrounded

NEWLINE = "substitute_newline"
FIXED_IDS = {65: "[CLS]", 66: "[SEP]", 67: "[MASK]"}
"""The scripts use these numbers, whatever the vocabulary."""


def pieces(config: Config, max_length: int) -> tuple[Tokenizer, Described]:
    if CASING in config.draft.recipe.set:
        raise UsageError(f"--set {CASING}: BigBird's scripts never change case")
    what = "the vocabulary (gpt2.model, which is in bigbird/vocab of the authors' code)"
    path = config.draft.companions.require("gpt2.model", "*.model", "*.spm", what=what)
    tokens = Pieces.read(config.draft.depend_on(path)).tokens
    require_rows(config, path, len(tokens))
    for index, token in FIXED_IDS.items():
        if token not in tokens[index : index + 1]:
            raise SourceError(
                f"{path.name} is no vocabulary of BigBird, whose scripts take {index} for {token}",
                hint="name the right one with --tokenizer, or pass --tokenizer none",
            )
    tokenizer = albert.albert_tokenizer(path, lower_case=False, max_length=max_length, plain=True)
    if substitute := _for_line_feed(config):
        tokenizer = surrounded(tokenizer, [replace(r"\n", substitute)], [])
    return tokenizer, {"kind": "sentencepiece", "model": path}


def _for_line_feed(config: Config) -> str:
    """By default pretraining puts a space, and the classifier's script leaves it."""
    stated = {name: file[NEWLINE] for name, file in config.files.items() if NEWLINE in file}
    substitute = next(iter(stated.values()), "" if "id2label" in config.draft.settings else " ")
    becomes = f"became {substitute!r}" if substitute else "was kept"
    doubt = f"that a line feed {becomes} in training ({NEWLINE})"
    config.draft.hint(NEWLINE, substitute, doubt, is_needed=not any(map(config.is_own, stated)))
    return str(substitute or "")
