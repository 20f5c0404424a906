"""ESM's tokens, which are in no file: fair-esm has them in its code."""

from hubport.sdk import Draft, json_bytes

TOKENS = (
    *("<cls>", "<pad>", "<eos>", "<unk>"),
    *"LAGVSERTIDPKQNFYMHWCXBUZO.-",
    *("<null_1>", "<mask>"),
)
MASK_ID = TOKENS.index("<mask>")


def plan_tokenizer(draft: Draft, max_length: int | None) -> None:
    config = {"tokenizer_class": "EsmTokenizer", "clean_up_tokenization_spaces": False}
    limit = {"model_max_length": max_length} if max_length else {}
    draft.files["tokenizer_config.json"] = json_bytes({**config, **limit})
    draft.files["vocab.txt"] = "\n".join(TOKENS).encode()
    draft.warnings.append(
        "Write proteins in capitals. fair-esm rejects any other letter, and this tokenizer turns "
        "each run of them into a single <unk> without a word."
    )
