"""Having transformers 5 give a Keras or Flax model the inputs that version 4 gave it."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hubport.sdk import Draft, SourceError, json_bytes, read_json, tokenizers
from hubport.sdk.tokenizers import Pieces, Step, Template, Vocabulary, albert
from hubport.sdk.transformers.classes import Skeleton
from hubport.sdk.transformers.files import host_transformers
from hubport.sdk.transformers.tokenizer import (
    TOKENIZER_CONFIG,
    load_as_written,
    load_named,
    probe_texts,
)

_TYPES, _CASING = "token_type_ids", "do_lower_case"
# The tokenizers that returned token types in version 4, and do not in 5.
_RETURNED_TYPES = """
    albert bertjapanese bertweet cpm ctrl flaubert funnel herbert phobert pretrained rembert
    rocbert roformer splinter xlm xlnet
"""
_PREPROCESS_LIKE_ALBERT = ("AlbertTokenizer", "XLNetTokenizer")


def keep_version_4_inputs(draft: Draft, folder: Path, skeleton: Skeleton) -> None:
    """Mend the tokenizer files that the draft has adopted from `folder`."""
    if not probe_texts(draft):
        return
    files = draft.files
    try:
        with host_transformers() as transformers:
            named = load_named(transformers, draft, files)
    except SourceError:
        return  # adopting the files has refused them already
    if _TYPES in skeleton.arguments and draft.settings.get("type_vocab_size", 2) > 1:
        _keep_token_types(draft, named, folder)
    if not hasattr(named, "backend_tokenizer"):
        return  # it is the same Python code as before
    if "tokenizer.json" in files:
        return
    if _CASING not in json.loads(files[TOKENIZER_CONFIG]) and getattr(named, _CASING, False):
        default = f"the default of {type(named).__name__}"
        draft.hint(_CASING, True, f"that text is lower-cased ({_CASING}=true, {default})")
    if model := next((folder / name for name in files if name.endswith(".model")), None):
        with draft.refusals.collecting():
            if (pieces := Pieces.read(model)).algorithm == "unigram":
                written = _following_sentencepiece(named, model, pieces, _stated_ids(files))
                load_as_written(draft, files, named, written, like=model.name)


def _keep_token_types(draft: Draft, named: Any, folder: Path) -> None:
    """Many classes no longer return token types. XLM and GPT-2 add an embedding even for zeros."""
    stated = read_json(path) if (path := folder / TOKENIZER_CONFIG).is_file() else {}
    settings = draft.settings
    name = (
        stated.get("tokenizer_class") or settings.get("tokenizer_class") or settings["model_type"]
    )
    had_them = re.sub("tokenizer(fast)?$", "", name.lower()) in _RETURNED_TYPES.split()
    if had_them and "model_input_names" not in stated and _TYPES not in named.model_input_names:
        config = json.loads(draft.files[TOKENIZER_CONFIG])
        config["model_input_names"] = [*named.model_input_names, _TYPES]
        draft.files[TOKENIZER_CONFIG] = json_bytes(config)


def _stated_ids(files: Mapping[str, bytes]) -> dict[str, int]:
    """Version 5 may number special tokens anew: it swaps the two masks of Pegasus."""
    added = json.loads(files[TOKENIZER_CONFIG]).get("added_tokens_decoder", {})
    return {token["content"]: int(index) for index, token in added.items()}


def _following_sentencepiece(
    named: Any, model: Path, pieces: Pieces, stated: Mapping[str, int]
) -> bytes:
    """A tokenizer.json with the ids and special tokens of `named`, which segments as `model` does.

    Version 4 ran SentencePiece itself. Version 5 translates the model, and gets accents,
    full-width text and whitespace wrong.
    """
    document = json.loads(named.backend_tokenizer.to_str())
    preprocessing: list[Step] = []
    if type(named).__name__ in _PREPROCESS_LIKE_ALBERT:
        pieces = albert.without_trailing_commas(pieces)
        preprocessing = [
            tokenizers.replace("``|''", '"'),
            *albert.preprocessing(lower_case=named.do_lower_case, keep_accents=named.keep_accents),
        ]
    tokens = [token for token, _ in document["model"]["vocab"]]
    for token in document["added_tokens"]:
        # Version 4 looked for these in the text as it was given.
        token |= {"id": stated.get(token["content"], token["id"]), "normalized": False}
        if token["id"] < len(tokens):
            tokens[token["id"]] = token["content"]
    special = {token["content"]: token["id"] for token in document["added_tokens"]}
    unknown = pieces.unknown if pieces.unknown in tokens else named.unk_token
    special[unknown] = named.convert_tokens_to_ids(unknown)
    template = Template((), (), {"unk_token": unknown}, special)
    normalizers = [*preprocessing, *tokenizers.normalizers_for(model, pieces)]
    vocabulary = Vocabulary(tokens, template, aliases=0, foreign=())
    pipeline = tokenizers.pipeline_for(pieces, vocabulary, normalizers, merges=())
    # Only fairseq removes the whitespace that SentencePiece leaves.
    cuts = [step for step in pipeline.pre_tokenizers if step.get("behavior") != "Removed"]
    document |= {
        "normalizer": {"type": "Sequence", "normalizers": pipeline.normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": cuts},
        "model": pipeline.model,
    }
    return json.dumps(document, ensure_ascii=False).encode()
