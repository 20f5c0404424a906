"""The CTC head of a fine-tuned speech model, and the tokenizer that reads its output."""

from typing import Any

from hubport.conversion.draft import Draft, json_bytes
from hubport.conversion.text_files import Text
from hubport.errors import SourceError
from hubport.formats.tensor import Array, Tensor
from hubport.formats.torch_file import StandIn
from hubport.mapping.operations import Operation, unchanged
from hubport.mapping.rules import Rules, move
from hubport.sdk.fairseq.layers import FLOAT32, record_options
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import BOS, EOS, PAD, UNK, Dictionary

HEAD = "w2v_encoder.proj"
PROCESSOR = "Wav2Vec2Processor"
SPECIAL = {"pad_token": PAD, "bos_token": BOS, "eos_token": EOS, "unk_token": UNK}
"""In the order of their ids. fairseq's blank is its <s>, id 0, which transformers calls <pad>."""

TOKENIZERS: dict[str, dict[str, Any]] = {
    "letter": {
        "tokenizer_class": "Wav2Vec2CTCTokenizer",
        "word_delimiter_token": "|",
        "do_lower_case": False,
    },
    "none": {
        "tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer",
        "word_delimiter_token": None,
        "do_phonemize": False,
    },
}
"""By the `post_process` with which fairseq joins the symbols."""
WITHOUT_TOKENIZER = "--tokenizer none converts the model without one"


def plan_head(checkpoint: FairseqCheckpoint, draft: Draft) -> Rules:
    draft.settings.record("shape", vocab_size=checkpoint.shape(f"{HEAD}.weight", rank=2)[0])
    draft.settings.record("architecture", pad_token_id=0, bos_token_id=1, eos_token_id=2)
    criterion = checkpoint.section("criterion")
    record_options(draft, criterion, {"ctc_zero_infinity": ("zero_infinity", False)})
    return [
        move(f"{HEAD}.weight", "logits.weight"),
        move(f"{HEAD}.bias", "logits.bias", _weigh_blank(checkpoint, draft)),
    ]


def plan_tokenizer(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    pickled, own = pickled_dictionary(checkpoint.task_state), _dictionary_name(checkpoint)
    if pickled is None:
        needed = draft.companions.require(own, "dict.txt", what=own)
        dictionary = Dictionary.read(draft.depend_on(needed, Text.TABLE))
        doubt = "that the dictionary is the one that the model was fine-tuned with"
        draft.hint("dictionary", needed, doubt)
    else:
        dictionary, path = pickled, draft.companions.find(own)
        if path and Dictionary.read(draft.depend_on(path, Text.TABLE)) != pickled:
            raise SourceError(
                f"{path.name} differs from the dictionary that the checkpoint holds",
                hint="it is another model's; without it, hubport uses the checkpoint's",
            )
    draft.files["vocab.json"] = json_bytes(vocabulary_of(dictionary, draft.settings["vocab_size"]))
    draft.files["tokenizer_config.json"] = json_bytes(tokenizer_config(checkpoint))


def vocabulary_of(dictionary: Dictionary, outputs: int) -> dict[str, int]:
    """The content of vocab.json, for a head with so many `outputs`."""
    _check_fit(dictionary, outputs)
    symbols = (*SPECIAL.values(), *dictionary.symbols[len(SPECIAL) :])
    return {symbol: n for n, symbol in enumerate(symbols)}


def tokenizer_config(checkpoint: FairseqCheckpoint) -> dict[str, Any]:
    config = {"processor_class": PROCESSOR, "clean_up_tokenization_spaces": False, **SPECIAL}
    return config | _joining(checkpoint)


def _weigh_blank(checkpoint: FairseqCheckpoint, draft: Draft) -> Operation:
    """fairseq adds `blank_weight` to the blank's logit, as a larger bias does."""
    weight = checkpoint.model.get("blank_weight", 0)
    mode = checkpoint.model.get("blank_mode", "add")
    if not weight:
        return unchanged
    if mode != "add" or not isinstance(weight, int | float):
        draft.refusals.add(
            f"blank_mode={mode} with blank_weight={weight} overrides the blank's logit, "
            "which the transformers class cannot express"
        )
        return unchanged

    def weighted(bias: Tensor) -> Array:
        values = bias.read().astype(FLOAT32)
        values[0] += weight
        return values

    draft.notes.append(f"fairseq's blank_weight of {weight} is part of the head's bias.")
    return lambda bias: Tensor.computed(bias.shape, FLOAT32, lambda: weighted(bias))


def pickled_dictionary(task_state: object) -> Dictionary | None:
    """Later versions of fairseq save the task's dictionary, and prefer it to the file."""
    match task_state:
        case {"target_dictionary": StandIn(state={"symbols": list(symbols)})}:
            if not all(isinstance(symbol, str) for symbol in symbols):
                raise SourceError("the dictionary in the checkpoint holds more than symbols")
            return Dictionary(tuple(symbols))
    return None


def _dictionary_name(checkpoint: FairseqCheckpoint) -> str:
    match checkpoint.task.get("labels"):
        case str(labels) | [str(labels), *_] if labels.replace("_", "").isalnum():
            return f"dict.{labels}.txt"
    return "dict.ltr.txt"


def _check_fit(dictionary: Dictionary, outputs: int) -> None:
    if len(dictionary) != outputs:
        raise SourceError(
            f"the dictionary makes {len(dictionary)} symbols with the special ones, "
            f"but the CTC head has {outputs} outputs",
            hint="this is another model's dictionary; name its own with --tokenizer, "
            "or pass --tokenizer none to convert the weights alone",
        )
    if len(dictionary.ids) < outputs or dictionary.symbols[:4] != Dictionary().symbols:
        raise SourceError(
            "the dictionary overwrites or moves symbols, which a CTC tokenizer cannot express",
            hint=WITHOUT_TOKENIZER,
        )


def _joining(checkpoint: FairseqCheckpoint) -> dict[str, Any]:
    criterion = checkpoint.section("criterion")
    scheme = str(criterion.get("remove_bpe") or criterion.get("post_process", "letter"))
    if scheme not in TOKENIZERS:
        raise SourceError(
            f"post_process={scheme} joins symbols as no CTC tokenizer does", hint=WITHOUT_TOKENIZER
        )
    return TOKENIZERS[scheme]
