"""The changes that parity may let pass, because no user of the model could notice them."""

from collections.abc import Mapping, Sequence

Harmless = Mapping[str, Sequence[str]]
"""Reasons, each with patterns for a mutant's place. After ` was `, one may name the old value."""

TOKENIZER = r"(target/)?tokenizer.json:/"
KEY_BIAS = "A bias on the keys adds the same to all scores of a query, and softmax removes it."

IN_ANY_FAMILY: Harmless = {
    KEY_BIAS: [r".*\.(key|k_proj|k_lin)\.bias\[\d+\]"],
    "It changes how fast a model generates, or only says what wrote the file.": [
        r"(generation_)?config.json:/(use_cache|transformers_version)",
    ],
    "`AutoProcessor` takes the class from preprocessor_config.json, where it is checked.": [
        r"tokenizer_config.json:/processor_class",
    ],
    "tokenizers knows a step by its fields, and a special token by its key, whatever the label.": [
        TOKENIZER + r"(normalizer|post_processor|decoder)(/\w+/\d+)?/type",
        TOKENIZER + r"post_processor/special_tokens/.*/id",
    ],
    "The step or option has nothing to act on, given the other steps and the vocabulary.": [
        TOKENIZER + r"pre_tokenizer/pretokenizers/0/prepend_scheme",  # the text has its mark
        TOKENIZER + r"pre_tokenizer/pretokenizers/1/invert",  # both sides are kept apart anyway
        TOKENIZER + r"pre_tokenizer/pretokenizers/1/(pattern/Regex|behavior)",  # ALBERT's spaces
        TOKENIZER + r"(pre_tokenizer|decoder)/trim_offsets",  # only a post-processor reads it
        TOKENIZER + r"decoder/add_prefix_space",  # only a pre-tokenizer reads it
        TOKENIZER + r"decoder/decoders/0/(trim_offsets|add_prefix_space|use_regex)",  # likewise
        TOKENIZER + r"model/(byte_fallback|unk_token)",  # no byte is a piece, or every byte is
        TOKENIZER + r"normalizer/normalizers/1/(pattern/Regex|content)",  # no token has a sigma
    ],
    "The rule composes characters that the vocabulary lacks, so they are <unk> either way.": [
        TOKENIZER + r"normalizer/.*/Regex was '(\(\?:\[..x\{1\w{4}\}.*|.U000e0f(0[2-9a-f]|1.)')",
    ],
    "The score of a token that is no piece only has to stay below those of all pieces.": [
        TOKENIZER + r"model/vocab/\d+/1 was -\d{3,}\.\d+",  # no trained piece scores below -100
    ],
}
