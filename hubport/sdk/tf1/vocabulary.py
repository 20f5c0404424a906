"""Which vocabulary a checkpoint was trained with, in which casing, and the tokenizer it makes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from hubport.conversion.companions import HOW_TO_SUPPLY
from hubport.conversion.text_files import Text
from hubport.errors import SourceError, UsageError
from hubport.formats.tf_graph import Graph
from hubport.reference.workers.wire import TokenizerFiles
from hubport.sdk.tf1.config import Config
from hubport.sources.tf_files import is_own
from hubport.tokenization.casing import is_lower_cased
from hubport.tokenization.gpt2 import plain_gpt2_tokenizer, read_encoder
from hubport.tokenization.text import read_json, read_text
from hubport.tokenization.tokenizer import Tokenizer
from hubport.tokenization.wordpiece import read_vocabulary, wordpiece_tokenizer

Described = TokenizerFiles
"""What the reference is told, to build a tokenizer of its own."""
Kind = Callable[[Config, int], tuple[Tokenizer, Described]]
"""Finds a kind of vocabulary, and builds its tokenizer for texts up to some length."""

CASING = "do_lower_case"
CASING_SWITCH = {CASING: "the tokenizer lower-cases its text"}
CASING_VARIABLE = "the model's own variable"
"""Stands among the config files for the casing that TF Hub's older exports store."""
_CASING_SIGNATURE = "the module's tokenization_info"
_PIECES = ("30k-clean.model", "*.model", "*.spm")
_VOCAB_TXT = ("vocab.txt", "*vocab*.txt")
_RELEASED_NAMES = (
    *("vocab.txt", "30k-clean.model", "gpt2.model", "spiece.model"),
    *("encoder.json", "vocab.bpe"),
)


def with_exported_casing(config: Config, graph: Graph) -> Config:
    """A TF1 Hub module records its casing as a constant behind a signature."""
    constant = graph.producer(graph.outputs.get(("tokenization_info", CASING), ""))
    if constant is None or constant.value is None:
        return config
    stated = {CASING: bool(constant.value.all())}
    return replace(config, files={_CASING_SIGNATURE: stated, **config.files})


def plan_tokenizer(config: Config, kind: Kind, *, max_length: int) -> Described | None:
    """Add the tokenizer to the draft. Files that may be another model's become a hint instead."""
    draft = config.draft
    for switch in draft.settings.switches:  # none of them belongs in config.json
        draft.settings.switch(switch)
    if not draft.recipe.wants_tokenizer:
        return None
    with draft.refusals.collecting():
        tokenizer, described = kind(config, max_length)
        if spare := config["vocab_size"] - tokenizer.size:
            draft.notes.append(f"The last {spare:,} rows of the embedding have no token.")
        draft.files.update(tokenizer.files)
        draft.notes.extend(tokenizer.notes)
        draft.warnings.extend(tokenizer.warnings)
        draft.settings.record("checkpoint", **tokenizer.special_ids)
        paths = [path for path in described.values() if isinstance(path, Path)]
        if not (cause := _cause_for_doubt(config, paths, spare)):
            return described
        names = " with ".join(path.name for path in paths)
        doubt = f"that {names} is the vocabulary that the model was trained with: {cause}"
        draft.hint("tokenizer", described, doubt)
    return None


def _cause_for_doubt(config: Config, paths: Sequence[Path], spare: int) -> str | None:
    """No checkpoint names its vocabulary, and both sides would take a wrong one alike."""
    if spare:
        return f"it has no token for the last {spare:,} rows of the embedding"
    if not all(is_own(path, config.draft) for path in paths):
        return "it did not come with the checkpoint"
    if not all(path.name in _RELEASED_NAMES or path.parent.name == "assets" for path in paths):
        return "it was picked by a pattern of names"
    return None


def wordpiece(
    config: Config,
    max_length: int,
    whole: Callable[[Sequence[str]], Sequence[str]] = lambda _: (),
    **options: Any,
) -> tuple[Tokenizer, Described]:
    """BERT's vocab.txt. `whole` picks the tokens that stay uncut where spaces set them apart.

    `options` are further ones of `wordpiece_tokenizer`.
    """
    path = _find(config, *_VOCAB_TXT, kind=Text.TOKENS)
    tokens = read_vocabulary(path)
    require_rows(config, path, len(tokens))
    lower_case = _casing(config, tokens)
    tokenizer = wordpiece_tokenizer(
        path, lower_case=lower_case, max_length=max_length, whole=whole(tokens), **options
    )
    return tokenizer, {"kind": "wordpiece", "vocab": path}


def bert_pieces(config: Config, max_length: int) -> tuple[Tokenizer, Described]:
    """WordPiece, or SentencePiece as in many BERTs of other languages."""
    find = config.draft.companions.find
    if find(*_VOCAB_TXT) or not find(*_PIECES):
        return wordpiece(config, max_length)
    config.draft.notes.append(
        "Text goes to SentencePiece with no cleaning but that of its model. If the training "
        "code did more, such as splitting words or stripping accents, do the same first."
    )
    return _sentencepiece(config, max_length, "sentencepiece")


def albert_pieces(config: Config, max_length: int) -> tuple[Tokenizer, Described]:
    """SentencePiece, or WordPiece as in the Chinese models."""
    find = config.draft.companions.find
    if not find(*_PIECES) and find(*_VOCAB_TXT):
        return wordpiece(config, max_length)
    return _sentencepiece(config, max_length, "albert")


def _sentencepiece(
    config: Config, max_length: int, kind: Literal["albert", "sentencepiece"]
) -> tuple[Tokenizer, Described]:
    # Imported late: most checkpoints need no SentencePiece.
    from hubport.tokenization.albert import albert_tokenizer
    from hubport.tokenization.pieces import Pieces

    path = _find(config, *_PIECES)
    pieces = Pieces.read(path)
    require_rows(config, path, len(pieces.tokens))
    if (is_plain := kind != "albert") and (listing := path.with_suffix(".vocab")).is_file():
        _require_same_ids(config.draft.depend_on(listing), pieces.tokens)
    lower_case = _casing(config, pieces.scores)
    tokenizer = albert_tokenizer(path, lower_case=lower_case, max_length=max_length, plain=is_plain)
    return tokenizer, {"kind": kind, "model": path}


def xlnet_pieces(config: Config, max_length: int) -> tuple[Tokenizer, Described]:
    """XLNet's spiece.model."""
    from hubport.tokenization.pieces import Pieces
    from hubport.tokenization.xlnet import xlnet_tokenizer

    path = _find(config, "spiece.model", "*.model", "*.spm")
    pieces = Pieces.read(path)
    require_rows(config, path, len(pieces.tokens))
    lower_case = _casing(config, pieces.scores)
    tokenizer = xlnet_tokenizer(path, lower_case=lower_case, max_length=max_length)
    return tokenizer, {"kind": "xlnet", "model": path}


def _require_same_ids(listing: Path, tokens: Sequence[str]) -> None:
    """BERT's forks take their ids from the .vocab file, which people edit."""
    lines = read_text(listing).rstrip("\n").split("\n")
    if [line.rstrip("\r").partition("\t")[0] for line in lines] != list(tokens):
        raise SourceError(
            f"{listing.name} lists other pieces than its model, so the ids are unclear",
            hint="remove it if training took the model's own ids, or pass --tokenizer none",
        )


def byte_pairs(config: Config, max_length: int) -> tuple[Tokenizer, Described]:
    """GPT-2's encoder.json and vocab.bpe."""
    if CASING in config.draft.recipe.set:
        raise UsageError(f"--set {CASING}: GPT-2's tokenizer never changes case")
    encoder = _find(config, "encoder.json", "*vocab.json")
    require_rows(config, encoder, max(read_encoder(encoder).values(), default=-1) + 1)
    merges = _find(config, "vocab.bpe", "*merges.txt", kind=Text.MERGES)
    tokenizer = plain_gpt2_tokenizer(encoder, merges, max_length=max_length)
    return tokenizer, {"kind": "gpt2", "encoder": encoder, "merges": merges}


def _find(config: Config, *patterns: str, kind: Text | None = None) -> Path:
    path = config.draft.companions.require(*patterns, what=f"the vocabulary ({patterns[0]})")
    return config.draft.depend_on(path, kind)


def require_rows(config: Config, path: Path, needed: int) -> None:
    """Refuse a vocabulary that has more ids than the embedding has rows."""
    if needed > config["vocab_size"]:
        raise SourceError(
            f"the vocabulary {path.name} needs {needed} ids, "
            f"but the embedding has {config['vocab_size']} rows",
            hint=f"this is another model's vocabulary; find its own and {HOW_TO_SUPPLY}",
        )


def _casing(config: Config, tokens: Iterable[str]) -> bool:
    """The reference reads a record of the checkpoint's own itself. Any other answer is a hint."""
    draft = config.draft
    claims = [("--set", draft.settings.switch(CASING)), *config.stated(CASING)]
    if path := draft.companions.find("tokenizer_config.json"):
        claims.append((path.name, read_json(draft.depend_on(path)).get(CASING)))
        if is_own(path, draft):
            config.own_files.append(path)
    stated = {name: flag for name, flag in claims if isinstance(flag, bool)}
    inferred = is_lower_cased(tokens)
    witness, lower_case = next(iter(stated.items()), (None, inferred))
    if witness and lower_case != inferred and witness != "--set":
        looks = "uncased" if inferred else "cased"
        draft.warnings.append(
            f"The vocabulary looks {looks}, but {witness} says {CASING}={_spelt(lower_case)}, and "
            f"the tokenizer follows that. If it is wrong, pass --set {CASING}={_spelt(inferred)}."
        )
    if witness and (witness in (CASING_VARIABLE, _CASING_SIGNATURE) or config.is_own(witness)):
        return lower_case
    reason = f"as {witness} says" if witness else "inferred from the vocabulary"
    if against := [name for name, flag in stated.items() if flag != lower_case]:
        reason += f", against {against[0]}"
    elif lower_case != inferred:
        reason += f", though the vocabulary looks {'uncased' if inferred else 'cased'}"
    claim = "is lower-cased" if lower_case else "keeps its case"
    draft.hint(CASING, lower_case, f"that text {claim} ({CASING}={_spelt(lower_case)}, {reason})")
    return lower_case


def _spelt(flag: bool) -> str:
    return str(flag).lower()
