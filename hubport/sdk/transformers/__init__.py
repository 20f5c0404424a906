"""For sources in transformers' own layout, whose config, class and tokenizer are kept."""
