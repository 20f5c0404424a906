"""T5, T5 1.1, mT5 and ByT5, as Mesh TensorFlow saves them."""

import math
from collections.abc import Iterator

from hubport.families.tf1.t5 import options
from hubport.sdk import (
    Conversion,
    Draft,
    Family,
    Reference,
    SourceError,
    Target,
    json_bytes,
    probes,
)
from hubport.sdk.architectures import SEQ2SEQ, t5
from hubport.sdk.rules import Rules, drop, in_turn, move, repeat, reshape, transpose, under
from hubport.sdk.tf1 import MESH_TENSORFLOW, TRAINING_STATE, Tf1Checkpoint
from hubport.sdk.tf1.model import require_one_part

TASKS = ("text-generation", "translation", "summarization")
SPECIAL_IDS = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}

_WORDS, _OUTPUT = "shared/embedding", "decoder/logits/kernel"
_BIAS = "block_000/layer_000/SelfAttention/relative_attention_bias"
_FIRST_DENSE = "encoder/block_000/layer_001/DenseReluDense"
_SLOTS = ("*_slot_v", "*_slot_v[rc]", "*_slot_m", "*_momentum_v")
_UNTIED = (
    "In transformers 5, resize_token_embeddings and tie_weights overwrite this model's output "
    "layer with its embeddings. Set model.config.tie_word_embeddings = False before you call them."
)


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    return checkpoint.has("*/layer_[0-9][0-9][0-9]/*SelfAttention/*")


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    from hubport.families.tf1.t5.tokenizer import plan_tokenizer  # other families need not load it

    require_one_part(checkpoint)
    task = draft.choose_task(TASKS, "a T5 checkpoint cannot become") or TASKS[0]
    if draft.recipe.labels:
        draft.refusals.add(f"a {task} model has no labels", hint="leave --labels out")
    gin = options.read_options(draft)
    draft.refusals.raise_if_any()  # the tensors of such a model would only add noise
    draft.notes.extend(checkpoint.notes)
    _record_sizes(checkpoint, draft)
    options.record_options(gin, draft, is_gated=checkpoint.has(f"{_FIRST_DENSE}/wi_0/kernel"))
    settings, length = draft.settings, options.longest_input(gin, draft)
    settings.record("architecture", **t5.T5.class_settings(SEQ2SEQ), **SPECIAL_IDS)
    settings.record("architecture", is_encoder_decoder=True, relative_attention_max_distance=128)
    if (depth := settings["num_decoder_layers"]) > settings["num_layers"]:
        # Without this key, `generate` makes its cache only as deep as the encoder, and fails.
        settings.record("shape", decoder_layers=depth)
    if not settings["tie_word_embeddings"]:
        draft.warnings.append(_UNTIED)
    # Mesh TensorFlow decodes as many tokens as an input may have. transformers counts the start.
    generation = {key: settings[key] for key in SPECIAL_IDS} | {"max_length": length + 1}
    draft.files["generation_config.json"] = json_bytes(generation)
    request = {
        "prefix": checkpoint.path,
        "gin": gin.path,
        "tokenizer": plan_tokenizer(gin, draft, length),
        "texts": [*([text] for text in probes.TEXTS), *probes.PAIRS],
    }
    return draft.finish(
        origin="Mesh TensorFlow T5",
        task=task,
        tensors=checkpoint.tensors,
        rules=list(_rules(checkpoint, draft)),
        roles=t5.T5.roles(settings, SEQ2SEQ),
        target=Target(f"AutoModel{SEQ2SEQ}"),
        reference=Reference(MESH_TENSORFLOW, f"{__name__}.reference", request, from_disk="copied"),
    )


def _record_sizes(checkpoint: Tf1Checkpoint, draft: Draft) -> None:
    if not (checkpoint.has("encoder/*") and checkpoint.has("decoder/*")):
        raise SourceError(
            "this Mesh TensorFlow model lacks an encoder or a decoder, and T5 has both"
        )
    rows, width = checkpoint.shape(_WORDS, rank=2)
    heads, buckets = checkpoint.shape(f"encoder/{_BIAS}", rank=2)
    query = checkpoint.tensors.get("encoder/block_000/layer_000/SelfAttention/q")
    draft.settings.record(
        "shape",
        vocab_size=rows,
        d_model=width,
        d_kv=math.prod(query.shape[1:]) // max(heads, 1) if query else 0,
        d_ff=checkpoint.shape(f"{_FIRST_DENSE}/wo/kernel", rank=2)[0],
        num_heads=heads,
        relative_attention_num_buckets=buckets,
        # The class then also scales the decoder's output, as Mesh TensorFlow does.
        tie_word_embeddings=not checkpoint.has(_OUTPUT),
        **{key: checkpoint.count(f"{stack}/block_") for stack, key in t5.DEPTHS.items()},
    )


def _rules(checkpoint: Tf1Checkpoint, draft: Draft) -> Iterator[Rules]:
    settings, width = draft.settings, draft.settings[t5.WIDTH]
    is_legacy = checkpoint.has("encoder/final_layer_norm/scale")
    norm, final_norm = ("layer_norm", "final_layer_norm") if is_legacy else ("rms_norm",) * 2
    # With `combine_dims` off, the heads have an axis of their own.
    attention = [move(name, name, in_turn(reshape(width, -1), transpose)) for name in "qkv"]
    attention.append(move("o", "o", in_turn(reshape(-1, width), transpose)))
    kernels = ("wi_0", "wi_1", "wo") if t5.is_gated(settings) else ("wi", "wo")
    dense = [move(f"{name}/kernel", name, transpose) for name in kernels]
    for stack, layers in options.LAYERS.items():
        block: list[Rules] = []
        for n, (role, layer) in enumerate(layers.items()):
            own = under(layer, "", dense if role == "feed_forward" else attention, separator="/")
            parts = [move(f"{norm}/scale", "norm"), *own]
            block.append(under(f"layer_{n:03}", role, parts, separator="/"))
        rules: Rules = [
            move(_BIAS, "position_bias", transpose),
            repeat(settings[t5.DEPTHS[stack]], "block_{n:03}", "{n}", block, separator="/"),
            move(f"{final_norm}/scale", "norm"),
        ]
        yield under(stack, stack, rules, separator="/")
    yield [move(_WORDS, "words")]
    yield [] if settings["tie_word_embeddings"] else [move(_OUTPUT, "output", transpose)]
    yield [*TRAINING_STATE, *(drop(slot, because="optimizer slot") for slot in _SLOTS)]


FAMILY = Family(
    name="t5",
    reads=Tf1Checkpoint,
    matches=_matches,
    plan=_plan,
    takes="T5, T5 1.1, mT5 and ByT5 from Mesh TensorFlow",
    becomes="T5",
    reference="mesh-tensorflow 0.1.21",
    page="t5.md",
)
