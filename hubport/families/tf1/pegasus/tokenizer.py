"""PEGASUS's tokenizer: SentencePiece with reserved ids after the first two, and `<n>` for newlines.

The class is never PegasusTokenizer, which rebuilds the pipeline and turns a newline into a space.
"""

import dataclasses
from pathlib import Path

from hubport.sdk import HOW_TO_SUPPLY, SourceError
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.vocabulary import Described
from hubport.sdk.tokenizers import (
    Pieces,
    Template,
    Tokenizer,
    Vocabulary,
    normalizers_for,
    pipeline_for,
    replace,
    tokenizer_files,
)

RESERVED, NEWLINE = 103, "<n>"
NEWLINES = "encode_newlines"
SWITCHES = {NEWLINES: f"the tokenizer writes a newline as {NEWLINE}"}


def plan(config: Config, max_length: int) -> tuple[Tokenizer, Described]:
    draft = config.draft
    patterns = ("c4.unigram.newline.*.model", "*.model", "*.spm")
    path = draft.depend_on(draft.companions.require(*patterns, what="the SentencePiece model"))
    pieces = Pieces.read(path)
    reserved = config["vocab_size"] - len(pieces.tokens)
    if reserved not in (0, RESERVED) or {pieces.unknown, *pieces.scores} & {*pieces.tokens[:2]}:
        raise SourceError(
            f"{path.name} does not fit an embedding of {config['vocab_size']} rows: PEGASUS needs "
            f"{RESERVED} pieces fewer or as many, of which the first two pad and end a text",
            hint=f"this is another model's vocabulary; find its own and {HOW_TO_SUPPLY}",
        )
    if (newlines := draft.settings.switch(NEWLINES)) is None:
        newlines = NEWLINE in pieces.tokens
    doubt = f"that training wrote a newline as {NEWLINE if newlines else 'it is'} ({NEWLINES})"
    draft.hint(NEWLINES, newlines, doubt)
    tokenizer = _tokenizer(path, pieces, reserved, max_length, newlines=newlines)
    return tokenizer, {"kind": "sentencepiece", "model": path}


def _tokenizer(
    path: Path, pieces: Pieces, reserved: int, max_length: int, *, newlines: bool
) -> Tokenizer:
    pad, end, *rest = pieces.tokens
    masks = ["<mask_1>", "<mask_2>"] if reserved else []  # for a sentence, and for a word
    unused = [f"(unused {index})" for index in range(2 + len(masks), 2 + reserved)]
    tokens = [pad, end, *masks, *unused, *rest]
    roles = {"pad_token": pad, "eos_token": end, "unk_token": pieces.unknown}
    roles |= {"mask_token": masks[1]} if masks else {}
    special = {token: tokens.index(token) for token in (*roles.values(), *masks)}
    template = Template(("$A", end), ("$A", "$B", end), roles, special, mask_takes_space=False)
    normalizers = [*([replace(r"\n", NEWLINE)] if newlines else []), *normalizers_for(path, pieces)]
    vocabulary = Vocabulary(tokens, template, aliases=0, foreign=())
    pipeline = pipeline_for(pieces, vocabulary, normalizers, pieces.merges())
    pipeline = dataclasses.replace(
        pipeline,
        # Only fairseq removes the whitespace that SentencePiece leaves.
        pre_tokenizers=[s for s in pipeline.pre_tokenizers if s.get("behavior") != "Removed"],
        decoders=[
            replace(r"\A\(unused \d+\)\z", ""),
            *pipeline.decoders,
            *([replace(NEWLINE, "\n")] if newlines else []),
        ],
    )
    return Tokenizer(tokenizer_files(pipeline, template, max_length=max_length), len(tokens))
