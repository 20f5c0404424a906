"""The fast tokenizers that transformers 4 makes of a folder without tokenizer.json."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from hubport.sdk import Draft, SourceError, Text, cleaned, decoded, read_json, read_text
from hubport.sdk.tokenizers import (
    Pieces,
    Template,
    Vocabulary,
    normalizers_for,
    pipeline_for,
    tokenizer_files,
)

Config = Mapping[str, Any]

XLM_ROBERTA_PIECES = "sentencepiece.bpe.model"

_FAIRSEQ_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")


def tokenizer_from_vocabulary(
    folder: Path, config: Config, roles: Mapping[str, str], draft: Draft
) -> Any:
    name = next(name for name in _KINDS if (folder / name).is_file())
    build, classes = _KINDS[name]
    named = str(config.get("tokenizer_class") or "")
    if named and not re.fullmatch(f"({classes})Tokenizer(Fast)?", named):
        raise SourceError(
            f"hubport cannot make the tokenizer class {named} of {name} alone",
            hint="put its tokenizer.json beside it, if the class has one",
        )
    if name == "vocab.json" and (merges := folder / "merges.txt").is_file():
        draft.depend_on(merges, Text.MERGES)
    path = draft.depend_on(folder / name, Text.TOKENS if name == "vocab.txt" else None)
    try:
        tokenizer = build(path, {**config, **roles})
    except SourceError:
        raise
    except Exception as error:  # tokenizers raises nothing more specific
        raise SourceError(f"no tokenizer can be made of {name}: {error}") from error
    ids = tokenizer.get_vocab()
    opening, closing = roles["cls_token"], roles["sep_token"]
    if absent := [token for token in (opening, closing, roles["unk_token"]) if token not in ids]:
        raise _misfit(name, absent, ids)
    between = f"{closing} {closing}" if closing == "</s>" else closing  # as in RoBERTa
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{opening} $A {closing}",
        pair=f"{opening} $A {between} $B {closing}",
        special_tokens=[(token, ids[token]) for token in (opening, closing)],
    )
    return tokenizer


def like_sentencepiece(path: Path, roles: Mapping[str, str]) -> Any:
    """XLM-R's slow tokenizer, which is SentencePiece itself.

    The fast one of transformers normalises combining marks otherwise, and so gives other ids for
    decomposed Vietnamese, Korean or Japanese.
    """
    pieces = Pieces.read(path)
    tokens = [*_FAIRSEQ_SPECIALS, *pieces.tokens[3:], "<mask>"]
    ids = {token: tokens.index(token) for token in (*_FAIRSEQ_SPECIALS, "<mask>")}
    single = ("<s>", "$A", "</s>")
    template = Template(single, (*single, "</s>", "$B", "</s>"), roles, ids)
    vocabulary = Vocabulary(tokens, template, aliases=0, foreign=())
    pipeline = pipeline_for(pieces, vocabulary, normalizers_for(path, pieces), pieces.merges())
    # That pipeline drops pieces that are whitespace, as fairseq does. SentencePiece keeps them.
    kept = [step for step in pipeline.pre_tokenizers if step.get("behavior") != "Removed"]
    files = tokenizer_files(replace(pipeline, pre_tokenizers=kept), template, max_length=0)
    return Tokenizer.from_buffer(files["tokenizer.json"])


def _misfit(name: str, absent: Sequence[str], tokens: Iterable[str]) -> SourceError:
    if padded := min((token for token in tokens if token.strip() in absent), default=None):
        return SourceError(
            f"{name} has {padded!r}, and colbert-ai would take the whitespace for part of it",
            hint="remove the whitespace around its tokens",
        )
    return SourceError(
        f"{name} does not fit this backbone: it lacks {', '.join(absent)}",
        hint="name the right file with --tokenizer",
    )


def _wordpiece(path: Path, config: Config) -> Any:
    lines = re.split("[\r\n]", decoded(cleaned(path, Text.TOKENS), path))[:-1]
    ids = {token: index for index, token in enumerate(lines)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=config["unk_token"]))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _byte_bpe(path: Path, config: Config) -> Any:
    lines = read_text(path.with_name("merges.txt")).split("\n")[:-1]
    merges = [line.partition(" ")[::2] for line in lines if not line.startswith("#version")]
    tokenizer = Tokenizer(models.BPE(read_json(path), merges))
    add_prefix_space = bool(config.get("add_prefix_space"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _xlm_roberta(path: Path, _: Config) -> Any:
    pieces, _unknown, character_map = _read_sentencepiece(path)
    pieces = [*((token, 0.0) for token in _FAIRSEQ_SPECIALS), *pieces[3:], ("<mask>", 0.0)]
    steps = [normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")]
    return _unigram(pieces, _FAIRSEQ_SPECIALS.index("<unk>"), [*character_map, *steps])


def _deberta(path: Path, config: Config) -> Any:
    pieces, unknown, character_map = _read_sentencepiece(path)
    casing = [normalizers.Lowercase()] if config.get("do_lower_case") else []
    single_spaces = normalizers.Replace(Regex(" {2,}"), " ")
    return _unigram(pieces, unknown, [*casing, normalizers.Strip(), *character_map, single_spaces])


def _read_sentencepiece(path: Path) -> tuple[list[tuple[str, float]], int, list[Any]]:
    """Its scored pieces, the id of the unknown one, and its normalizer if it has one."""
    model = ModelProto.FromString(path.read_bytes())
    if model.trainer_spec.model_type != TrainerSpec.UNIGRAM:
        raise ValueError("it is no unigram model")
    characters = model.normalizer_spec.precompiled_charsmap
    steps = [normalizers.Precompiled(characters)] if characters else []
    return [(each.piece, each.score) for each in model.pieces], model.trainer_spec.unk_id, steps


def _unigram(pieces: list[tuple[str, float]], unknown: int, steps: list[Any]) -> Any:
    tokenizer = Tokenizer(models.Unigram(pieces, unknown))
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


# Each file's builder and tokenizer classes. Other classes, such as BertJapaneseTokenizer, cut text
# in their own way before the same file.
_KINDS = {
    "vocab.txt": (_wordpiece, "Bert|DistilBert|Electra"),
    "vocab.json": (_byte_bpe, "Roberta|Deberta"),
    XLM_ROBERTA_PIECES: (_xlm_roberta, "XLMRoberta"),
    "spm.model": (_deberta, "DebertaV2"),
}
