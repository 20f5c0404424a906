"""The mutants that are harmless only in some families, for their tests and for the sweep."""

from hubport.testing.harmless import KEY_BIAS, TOKENIZER

IN_COLBERT = {
    "sentence-transformers builds the modules in their order, and these only label them.": [
        r"modules.json:/\d/(idx|name)",
    ],
    "ColBERT encodes no pairs, decodes nothing, and reads neither token types nor names.": [
        TOKENIZER + r"post_processor/(pair/.*|single/.*/type_id|special_tokens/.*/tokens/0)",
        TOKENIZER + r"decoder/decoders/3/pattern/Regex",  # it drops the space before a text
    ],
    "The whitespace beside an added token is dropped anyway, and ColBERT reads no offsets.": [
        TOKENIZER + r"added_tokens/\d+/[lr]strip",
    ],
    "No piece holds a space mark but at its start, so cutting at each changes nothing.": [
        TOKENIZER + r"pre_tokenizer/pretokenizers/0/split",
    ],
}
IN_BART = {
    "No input looks the row up: positions start at 2, and the original's decoder ends at 65.": [
        r"model\.(en|de)coder\.embed_positions\.weight\[[01]\]",
        r"model\.decoder\.embed_positions\.weight\[(6[6-9]|[7-9]\d)\]",
    ],
}
IN_MARIAN = {
    "It chooses another layout of the same model, which is proved like the first.": [
        r"pad_target_vocabulary=True",
    ],
}
IN_FSMT = {
    "No input looks the row up: padding has position 1, and tokens start at 2.": [
        r"model\.(en|de)coder\.embed_positions\.weight\[0\]",
    ],
    "Nothing reads it. The direction is in source_lang and target_lang, which are checked.": [
        r"config.json:/langs(/\d)?",
    ],
}


def in_fused_attention(width):
    """GPT-2 keeps the biases of queries, keys and values in one vector."""
    return {KEY_BIAS: [rf".*c_attn\.bias\[{index}\]" for index in range(width, 2 * width)]}
