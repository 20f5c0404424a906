"""The changes that parity may let pass, because no user of the model could notice them.

Each reason has patterns for the place of a change, as `benchmarks.mutants` prints it. A pattern
that goes on with ` was ` also names the value that was changed.
"""

import re

_TOKENIZER = r"(target/)?tokenizer.json:/"
_KEY_BIAS = "A bias on the keys adds the same to all scores of a query, and softmax removes it."

HARMLESS = {
    _KEY_BIAS: [r".*\.(key|k_proj|k_lin)\.bias\[\d+\]"],
    "It changes how fast a model generates, or only says what wrote the file.": [
        r"(generation_)?config.json:/(use_cache|transformers_version)",
    ],
    "`AutoProcessor` takes the class from preprocessor_config.json, where it is checked.": [
        r"tokenizer_config.json:/processor_class",
    ],
    "It chooses another layout of the same model, which is proved like the first.": [
        r"pad_target_vocabulary=True",
    ],
    "tokenizers knows a step by its fields, and a special token by its key, whatever the label.": [
        _TOKENIZER + r"(normalizer|post_processor|decoder)(/\w+/\d+)?/type",
        _TOKENIZER + r"post_processor/special_tokens/.*/id",
    ],
    "The step or option has nothing to act on, given the other steps and the vocabulary.": [
        _TOKENIZER + r"pre_tokenizer/pretokenizers/0/prepend_scheme",  # the text has its mark
        _TOKENIZER + r"pre_tokenizer/pretokenizers/1/invert",  # both sides are kept apart anyway
        _TOKENIZER + r"pre_tokenizer/pretokenizers/1/(pattern/Regex|behavior)",  # ALBERT's spaces
        _TOKENIZER + r"(pre_tokenizer|decoder)/trim_offsets",  # only a post-processor reads it
        _TOKENIZER + r"decoder/add_prefix_space",  # only a pre-tokenizer reads it
        _TOKENIZER + r"model/(byte_fallback|unk_token)",  # no byte is a piece, or every byte is
        _TOKENIZER + r"normalizer/normalizers/1/(pattern/Regex|content)",  # no token has a sigma
    ],
    "The rule composes characters that the vocabulary lacks, so they are <unk> either way.": [
        _TOKENIZER + r"normalizer/.*/Regex was '(\(\?:\[..x\{1\w{4}\}.*|.U000e0f(0[2-9a-f]|1.)')",
    ],
    "The score of a token that is no piece only has to stay below those of all pieces.": [
        _TOKENIZER + r"model/vocab/\d+/1 was -\d{3,}\.\d+",  # no trained piece scores below -100
    ],
}

_IN_COLBERT = {
    "sentence-transformers builds the modules in their order, and these only label them.": [
        r"modules.json:/\d/(idx|name)",
    ],
    "ColBERT encodes no pairs, decodes nothing, and reads neither token types nor names.": [
        _TOKENIZER + r"post_processor/(pair/.*|single/.*/type_id|special_tokens/.*/tokens/0)",
        _TOKENIZER + r"decoder/decoders/3/pattern/Regex",  # it drops the space before a text
    ],
    "The whitespace beside an added token is dropped anyway, and ColBERT reads no offsets.": [
        _TOKENIZER + r"added_tokens/\d+/[lr]strip",
    ],
    "No piece holds a space mark but at its start, so cutting at each changes nothing.": [
        _TOKENIZER + r"pre_tokenizer/pretokenizers/0/split",
    ],
}


_IN_BART = {
    "No input looks the row up: positions start at 2, and the original's decoder ends at 65.": [
        r"model\.(en|de)coder\.embed_positions\.weight\[[01]\]",
        r"model\.decoder\.embed_positions\.weight\[(6[6-9]|[7-9]\d)\]",
    ],
}
_IN_FSMT = {
    "No input looks the row up: padding has position 1, and tokens start at 2.": [
        r"model\.(en|de)coder\.embed_positions\.weight\[0\]",
    ],
    "Nothing reads it. The direction is in source_lang and target_lang, which are checked.": [
        r"config.json:/langs(/\d)?",
    ],
}


def _in_fused_attention(width):
    """GPT-2 keeps the biases of queries, keys and values in one vector."""
    return {_KEY_BIAS: [rf".*c_attn\.bias\[{index}\]" for index in range(width, 2 * width)]}


HARMLESS_IN_FAMILY = {
    "colbert": _IN_COLBERT,
    "colbert-x": _IN_COLBERT,
    "fairseq-bart": _IN_BART,
    "fairseq-mbart": _IN_BART,
    "fairseq-transformer-tied": _IN_FSMT,
    "keras-gpt2": _in_fused_attention(width=16),
    "tf1-gpt2": _in_fused_attention(width=32),
}


def why_harmless(mutant, family):
    listed = HARMLESS | HARMLESS_IN_FAMILY.get(family, {})
    names = (mutant.place, f"{mutant.place} was {mutant.was!a}")
    for why, patterns in listed.items():
        if any(re.fullmatch(pattern, name) for pattern in patterns for name in names):
            return why
    return None
