"""generation_config.json, so that `generate` searches as fairseq's generator does."""

from hubport.conversion.draft import Draft, json_bytes
from hubport.tokenization.dictionary import Dictionary

LONGEST_OUTPUT = 200
"""fairseq's default `max_len_b`."""
BEAM_SEARCH = {"num_beams": 5, "early_stopping": True}
"""fairseq's default search, which ends once it has as many finished outputs as beams.

The two must stand together: transformers refuses to save `early_stopping` with a single beam.
"""


def write_generation_config(
    draft: Draft, *, positions: int, closing: int, unbarred: range, **options: object
) -> None:
    """`unbarred` are outputs that the original lacks, and that no bias keeps from winning."""
    config = {
        "bos_token_id": draft.settings["bos_token_id"],
        "pad_token_id": Dictionary.pad,
        "eos_token_id": closing,
        "forced_eos_token_id": closing,
        # Both lengths count the starting symbol, and the longest also the closing one.
        "min_length": 2,
        "max_length": min(LONGEST_OUTPUT, positions - 1) + 2,
        "suppress_tokens": [Dictionary.pad, *unbarred],
        **options,
    }
    given = {key: value for key, value in config.items() if value is not None}
    draft.files["generation_config.json"] = json_bytes(given)
    if unbarred:
        draft.notes.append(
            f"The logits from {unbarred.start} up repeat that of <unk>, as the class has no bias "
            "to lower them. generate bars them; cut them off before any other softmax."
        )
