"""Keeping a tokenizer's ids from transformers 4, which obeys tokenizer.json, to 5, which may not.

A named class of 5 takes the vocabulary from that file and builds the steps around it anew.
"""

import json
import re
from collections.abc import Mapping, MutableMapping
from typing import Any

from tokenizers import AddedToken, Tokenizer

from hubport.conversion.draft import Draft, json_bytes
from hubport.errors import SourceError
from hubport.parity import probes
from hubport.scratch import scratch_folder
from hubport.tokenization.tokenizer import AS_WRITTEN

TOKENIZER_CONFIG = "tokenizer_config.json"
TOKENIZER_SETTINGS = (TOKENIZER_CONFIG, "special_tokens_map.json")

UNPROBED = ("layoutlmv2", "layoutlmv3", "markuplm", "tapas", "udop")
"""Model types whose tokenizers take boxes or tables, and no plain text."""
# In version 4, the default mask token of these classes takes the space before it.
_MASK_TAKES_SPACE = """
    albert bart barthez bigbird blenderbot camembert cpm fnet led longformer mbart mbart50 mpnet mvp
    nllb rembert roberta xlmroberta xlnet
"""
_MASK_IS_NORMALIZED = ("bart", "led", "nllb")
_NORMALIZER_OPTIONS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def probe_texts(draft: Draft) -> list[list[str]]:
    """The texts and pairs on which the tokenizer is compared."""
    if draft.settings["model_type"] in UNPROBED:
        return []
    return [*([text] for text in probes.TEXTS), *map(list, probes.PAIRS)]


def keep_ids(
    transformers: Any, draft: Draft, files: dict[str, bytes], *, ran_in_version_4: bool
) -> None:
    """Change `files` to load as written, unless the class that they name gives the same ids."""
    if not (texts := probe_texts(draft)):
        draft.unproved.append("the tokenizer, which takes no plain text and is copied as it is")
        return
    try:
        named, is_loaded = load_named(transformers, draft, files), True
    except SourceError:
        if not (ran_in_version_4 and "tokenizer.json" in files):
            raise
        # The class expects another kind of model. Without one, it still has its special tokens.
        settings = {name: file for name, file in files.items() if name in TOKENIZER_SETTINGS}
        named, is_loaded = load_named(transformers, draft, settings), False
        if not hasattr(named, "backend_tokenizer"):
            raise
    _require_rows(draft, named)
    if "tokenizer.json" not in files or not hasattr(named, "backend_tokenizer"):
        return
    written = as_version_4_reads(files["tokenizer.json"], json.loads(files[TOKENIZER_CONFIG]))
    mask = named.special_tokens_map.get("mask_token")
    texts += [[text] for text in probes.masked(mask)] if mask else []
    if not is_loaded:
        added = {token.content for token in written.get_added_tokens_decoder().values()}
        written.add_special_tokens([each for each in named.all_special_tokens if each not in added])
    if ran_in_version_4 and mask:
        _add_default_mask(written, mask, named, files)
    if not (is_loaded and all(_agree(named, written, text) for text in texts)):
        load_as_written(draft, files, named, written.to_str().encode(), like="tokenizer.json")
        if not is_loaded:
            _require_rows(draft, load_named(transformers, draft, files))
        doubt = f"that the model goes with tokenizer.json, and not with {type(named).__name__}"
        draft.hint("tokenizer_class", AS_WRITTEN, doubt, is_needed=False)


def _add_default_mask(written: Any, mask: str, named: Any, files: dict[str, bytes]) -> None:
    """Unless a file names the mask token, a class of version 4 puts its own over the listed one."""
    stated = [json.loads(files[name]) for name in TOKENIZER_SETTINGS if name in files]
    name = stated[0].get("tokenizer_class") or type(named).__name__
    name = re.sub("tokenizer(fast)?$", "", name.lower())
    if name not in _MASK_TAKES_SPACE.split() or any("mask_token" in each for each in stated):
        return
    token = AddedToken(mask, lstrip=True, normalized=name in _MASK_IS_NORMALIZED, special=True)
    written.add_special_tokens([token])
    listed = stated[0].get("added_tokens_decoder", {}).get(str(written.token_to_id(mask)))
    if listed and not listed.get("lstrip"):  # version 5 would go by this
        listed.update(token.__getstate__())
        files[TOKENIZER_CONFIG] = json_bytes(stated[0])


def _agree(named: Any, written: Any, text: list[str]) -> bool:
    """Whether both give the same ids, and make the same text of them but for its spaces."""
    ids = written.encode(*text).ids
    try:
        if named(*text, verbose=False)["input_ids"] != ids:
            return False
    except Exception:  # a model that was rebuilt as another kind may lack its unknown token
        return False
    decoded = {"".join(each.decode(ids).split()) for each in (named.backend_tokenizer, written)}
    return written.decoder is None or len(decoded) == 1


def _require_rows(draft: Draft, named: Any) -> None:
    """Parity cannot see this fault: it runs only texts whose ids the model has."""
    ordinary = set(named.get_vocab().values()) - named.added_tokens_decoder.keys()
    needed = max(ordinary, default=-1) + 1
    if needed > (rows := draft.settings.get("vocab_size", needed)):
        draft.refusals.add(
            f"the tokenizer needs {needed} ids, but the embedding has {rows} rows",
            hint="name the model's own with --tokenizer, or go without with --tokenizer none",
        )


def load_as_written(
    draft: Draft, files: MutableMapping[str, bytes], named: Any, written: bytes, *, like: str
) -> None:
    """Put a tokenizer.json in place of the `named` tokenizer, which is not `like` that file."""
    config = json.loads(files[TOKENIZER_CONFIG])
    # The general class knows nothing that the named one took for granted.
    implied = named.special_tokens_map | {
        "model_input_names": named.model_input_names,
        "padding_side": named.padding_side,
    }
    files[TOKENIZER_CONFIG] = json_bytes(implied | config | {"tokenizer_class": AS_WRITTEN})
    files["tokenizer.json"] = written
    draft.notes.append(
        f"The tokenizer loads as {AS_WRITTEN}: {type(named).__name__} of transformers 5 "
        f"would give other ids than {like} does, or decode them otherwise."
    )


def load_named(transformers: Any, draft: Draft, files: Mapping[str, bytes]) -> Any:
    """The tokenizer that a folder with these files and the draft's config would give."""
    with scratch_folder("hubport-tokenizer-") as folder:
        for name, content in {**files, "config.json": json_bytes(draft.settings)}.items():
            (folder / name).write_bytes(content)
        try:
            return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # each class fails in a way of its own
            from hubport.tokenization.pieces import Pieces

            # transformers takes a damaged SentencePiece model for a want of tiktoken.
            for name in files.keys() & draft.sources.keys():
                if name.endswith((".model", ".spm")):
                    Pieces.read(draft.sources[name])
            cause = " ".join(str(error).replace(str(folder), ".").split())
            raise SourceError(
                f"transformers cannot load the tokenizer: {cause}",
                hint="name other files with --tokenizer, or go without with --tokenizer none",
            ) from error


def as_version_4_reads(content: bytes, config: Mapping[str, Any]) -> Any:
    """tokenizer.json, with the few options in which tokenizer_config.json overrules it."""
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except ValueError as error:
        raise SourceError(f"tokenizer.json cannot be read: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if hasattr(tokenizer.pre_tokenizer, "add_prefix_space"):
        tokenizer.pre_tokenizer.add_prefix_space = bool(config.get("add_prefix_space"))
    if hasattr(tokenizer.normalizer, "lowercase") and config.get("tokenizer_class") != AS_WRITTEN:
        stated = {"do_lower_case": True, **config}
        for key in _NORMALIZER_OPTIONS.keys() & stated.keys():
            setattr(tokenizer.normalizer, _NORMALIZER_OPTIONS[key], stated[key])
    return tokenizer
