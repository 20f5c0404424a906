"""RWKV-4, from the bare `.pth` that its author releases."""

from pathlib import Path

from hubport.sdk import (
    HOW_TO_SUPPLY,
    Conversion,
    Draft,
    Family,
    Reference,
    Runtime,
    SourceError,
    Target,
    UsageError,
    json_bytes,
    probes,
    read_json,
)
from hubport.sdk.pytorch import TorchCheckpoint
from hubport.sdk.rules import Rules, move, norm, repeat, under
from hubport.sdk.tokenizers import AS_WRITTEN

TASK = "text-generation"
END_OF_TEXT = "<|endoftext|>"
WIDTH, INNER = "hidden_size", "intermediate_size"

RUNTIME = Runtime(
    "rwkv",
    "rwkv 0.8.32",
    megabytes=2,
    pins=Path(__file__).with_name("pins.txt"),
    variables={"RWKV_JIT_ON": "0"},
)


def _matches(checkpoint: TorchCheckpoint) -> bool:
    """Later versions of RWKV add a group norm, `ln_x`."""
    names = checkpoint.tensors
    return "blocks.0.att.time_first" in names and "blocks.0.att.ln_x.weight" not in names


def _plan(checkpoint: TorchCheckpoint, draft: Draft) -> Conversion:
    draft.refuse_part()
    if draft.recipe.task not in (None, TASK):
        raise UsageError(f"--task {draft.recipe.task} does not fit RWKV, whose task is {TASK}")
    if checkpoint.others:
        raise SourceError(f"{checkpoint.path.name} is not a plain state dict")
    _record_config(checkpoint, draft)
    tokenizer = None
    if draft.recipe.wants_tokenizer:
        with draft.refusals.collecting():
            tokenizer = _add_tokenizer(draft)
    request = {"checkpoint": checkpoint.path, "tokenizer": tokenizer, "texts": probes.TEXTS}
    return draft.finish(
        origin="RWKV-4",
        task=TASK,
        tensors=checkpoint.tensors,
        rules=_rules(draft.settings["num_hidden_layers"]),
        target=Target("AutoModelForCausalLM"),
        reference=Reference(RUNTIME, f"{__package__}.reference", request),
    )


def _record_config(checkpoint: TorchCheckpoint, draft: Draft) -> None:
    settings = draft.settings
    rows, width = checkpoint.shape("emb.weight", rank=2)
    settings.record(
        "shape",
        vocab_size=rows,
        hidden_size=width,
        attention_hidden_size=width,
        intermediate_size=checkpoint.shape("blocks.0.ffn.key.weight", rank=2)[0],
        num_hidden_layers=len(checkpoint.children("blocks")),
    )
    settings.record(
        "architecture",
        model_type="rwkv",
        architectures=["RwkvForCausalLM"],
        layer_norm_epsilon=1e-5,
        rescale_every=0,  # the original rescales only in float16
        tie_word_embeddings=False,
        bos_token_id=0,
        eos_token_id=0,
    )
    settings.record("assumed", context_length=1024)
    length = settings["context_length"]
    draft.hint("context_length", length, f"that it was trained on {length} tokens (context_length)")


def _rules(layers: int) -> Rules:
    attention = [
        move("time_decay", "time_decay", shape=(WIDTH,)),
        move("time_first", "time_first", shape=(WIDTH,)),
        _mixes("key", "value", "receptance"),
        [_weight(name, WIDTH, WIDTH) for name in ("key", "value", "receptance", "output")],
    ]
    feed_forward = [
        _mixes("key", "receptance"),
        _weight("key", INNER, WIDTH),
        _weight("value", WIDTH, INNER),
        _weight("receptance", WIDTH, WIDTH),
    ]
    block = [
        norm("ln1", "ln1", WIDTH),
        norm("ln2", "ln2", WIDTH),
        under("att", "attention", attention),
        under("ffn", "feed_forward", feed_forward),
    ]
    return [
        move("emb.weight", "rwkv.embeddings.weight"),
        norm("blocks.0.ln0", "rwkv.blocks.0.pre_ln", WIDTH),
        repeat(layers, "blocks.{n}", "rwkv.blocks.{n}", block),
        norm("ln_out", "rwkv.ln_out", WIDTH),
        _weight("head", "vocab_size", WIDTH),
    ]


def _weight(name: str, outputs: str, inputs: str) -> Rules:
    return [move(f"{name}.weight", f"{name}.weight", shape=(outputs, inputs))]


def _mixes(*names: str) -> Rules:
    return [move(f"time_mix_{n[0]}", f"time_mix_{n}", shape=(1, 1, WIDTH)) for n in names]


def _add_tokenizer(draft: Draft) -> Path:
    """GPT-NeoX's, which is a file of the tokenizers library already."""
    if (path := draft.companions.find("20B_tokenizer.json", "*tokenizer.json")) is None:
        raise SourceError("20B_tokenizer.json was not found", hint=HOW_TO_SUPPLY)
    stored = read_json(draft.depend_on(path))
    ids = stored["model"]["vocab"] | {t["content"]: t["id"] for t in stored["added_tokens"]}
    if len(ids) != draft.settings["vocab_size"] or ids.get(END_OF_TEXT) != 0:
        raise SourceError(f"{path.name} is another model's tokenizer", hint=HOW_TO_SUPPLY)
    config = {
        "tokenizer_class": AS_WRITTEN,
        "model_input_names": ["input_ids", "attention_mask"],
        **dict.fromkeys(("bos_token", "eos_token", "pad_token"), END_OF_TEXT),
    }
    draft.files["tokenizer.json"] = json_bytes(stored)
    draft.files["tokenizer_config.json"] = json_bytes(config)
    return path


FAMILY = Family(
    name="rwkv4",
    reads=TorchCheckpoint,
    matches=_matches,
    plan=_plan,
    takes="an RWKV-4 .pth",
    becomes="Rwkv",
    reference="the author's rwkv package",
)
