"""PEGASUS, as google-research/pegasus trains it."""

import math

import numpy as np

from hubport.sdk import (
    TENSORFLOW,
    Array,
    Conversion,
    Correction,
    Draft,
    Family,
    Reference,
    Target,
    Tensor,
    json_bytes,
    probes,
)
from hubport.sdk.architectures import SEQ2SEQ, bart
from hubport.sdk.rules import Rules, constant, drop, fill, move, repeat, transpose
from hubport.sdk.tf1 import TRAINING_STATE, Tf1Checkpoint, vocabulary, within
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.layers import dense, norm, scoped
from hubport.sdk.tf1.model import require_one_part
from hubport.sdk.tf1.other_heads import optimizer_slots

from . import tokenizer

ARCHITECTURE = bart.PEGASUS.architecture
TASK = "summarization"
WORDS, QUERY = "embeddings/weights", "encoder/layer_0/self_attention/q_proj/kernel"
LENGTH, HEADS = "max_position_embeddings", "encoder_attention_heads"
TOKENS = {"pad_token_id": 0, "eos_token_id": 1, "decoder_start_token_id": 0}
LONGEST_SUMMARY = 256
EPSILON = Correction(
    "fixes the epsilon of its layer norms at 1e-5, where the original's is 1e-12",
    module="LayerNorm",
    member="eps",
    value=1e-12,
)


def _scope(checkpoint: Tf1Checkpoint) -> str | None:
    scopes = (name.removesuffix(QUERY) for name in checkpoint.weights if name.endswith(QUERY))
    return next((s.rstrip("/") for s in scopes if s + WORDS in checkpoint.tensors), None)


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    require_one_part(checkpoint)
    draft.choose_task([TASK], "PEGASUS cannot become")
    if draft.recipe.labels:
        draft.refusals.add(f"a {TASK} model has no labels", hint="leave --labels out")
    draft.notes[:0] = checkpoint.notes
    scope, config = _scope(checkpoint) or "", Config.read(draft)
    _record_settings(checkpoint, config, scope)
    table = checkpoint.tensors[within(scope, WORDS)]
    no_bias = constant((1, config["vocab_size"]), table.dtype)
    model = scoped(
        scope,
        "",
        move(WORDS, "shared.weight"),
        scoped("encoder", "encoder", _stack(config, "encoder", table)),
        scoped("decoder", "decoder", _stack(config, "decoder", table)),
        _positions(config[LENGTH], table),
        fill("final_logits_bias", no_bias, because="zeros, as the original has no such bias"),
    )
    request = {
        "prefix": checkpoint.path,
        "meta": checkpoint.meta,
        "tower": within(checkpoint.top.rstrip("/"), scope).rstrip("/"),
        "head_scope": None,
        "tokenizer": vocabulary.plan_tokenizer(config, tokenizer.plan, max_length=config[LENGTH]),
        "texts": [[text] for text in probes.TEXTS],
    }
    others = [drop(name, because="another model") for name in checkpoint.other_models]
    return draft.finish(
        origin="TensorFlow PEGASUS",
        task=TASK,
        tensors=checkpoint.tensors,
        rules=[model, TRAINING_STATE, optimizer_slots(checkpoint, draft, model), others],
        roles=ARCHITECTURE.roles(draft.settings, SEQ2SEQ),
        target=Target(f"AutoModel{SEQ2SEQ}", corrections=(EPSILON,)),
        reference=Reference(TENSORFLOW, f"{__name__}.reference", request, from_disk="copied"),
    )


def _record_settings(checkpoint: Tf1Checkpoint, config: Config, scope: str) -> None:
    draft, settings = config.draft, config.draft.settings
    rows, width = checkpoint.shape(within(scope, WORDS), rank=2)
    config.from_shapes(vocab_size=rows, d_model=width)
    for side in ("encoder", "decoder"):
        layer = within(scope, f"{side}/layer_")
        (inner,) = checkpoint.shape(f"{layer}0/ffn/dense/bias", rank=1)
        config.from_shapes(**{f"{side}_layers": checkpoint.count(layer), f"{side}_ffn_dim": inner})
    seen = checkpoint.graph.head_count(within(scope, QUERY), width)
    config.count(HEADS, seen, what="the number of attention heads", dividing=width)
    settings.record(settings.recorded[HEADS].origin, decoder_attention_heads=config[HEADS])
    settings.record(
        "architecture",
        **ARCHITECTURE.class_settings(SEQ2SEQ),
        **TOKENS,
        activation_function="relu",
        scale_embedding=True,
        tie_word_embeddings=True,
        is_encoder_decoder=True,
        forced_eos_token_id=None,
    )
    dropouts = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), 0.1)
    settings.record("assumed", max_position_embeddings=1024, **dropouts)
    rates = {key: config[key] for key in dropouts}
    shown = ", ".join(f"{key}={rate}" for key, rate in rates.items())
    draft.hint("dropouts", rates, f"the dropout rates of its training ({shown})")
    if (length := config[LENGTH]) < 2:
        draft.refusals.add(f"{LENGTH} is {length}, which holds no text", hint=f"--set {LENGTH}=N")
    draft.hint(LENGTH, length, f"that it was trained on texts of up to {length} tokens ({LENGTH})")
    generation = {**TOKENS, "max_length": min(length, 1 + LONGEST_SUMMARY)}
    draft.files["generation_config.json"] = json_bytes(generation)
    doubt = f"that a summary has up to {generation['max_length'] - 1} tokens, chosen greedily"
    draft.hint("max_length", generation["max_length"], doubt)


def _stack(config: Config, side: str, table: Tensor) -> Rules:
    zeros = constant(table.shape[1:], table.dtype)

    def attention(source: str, role: str) -> Rules:
        yield norm(f"{source}/LayerNorm", f"{role}_layer_norm")
        for old, new in zip(("q", "k", "v", "output"), bart.PROJECTIONS, strict=True):
            yield move(f"{source}/{old}_proj/kernel", f"{role}.{new}.weight", transpose)
            yield fill(f"{role}.{new}.bias", zeros, because="zeros, as the original has none")

    layer = [
        attention("self_attention", "self_attn"),
        attention("memory_attention", "encoder_attn") if side == "decoder" else [],
        norm("ffn/LayerNorm", "final_layer_norm"),
        dense("ffn/dense", "fc1"),
        dense("ffn/dense_1", "fc2"),
    ]
    layers = repeat(config[f"{side}_layers"], "layer_{n}", "layers.{n}", layer, separator="/")
    return [layers, norm("LayerNorm", "layer_norm")]


def _positions(length: int, table: Tensor) -> Rules:
    """The original's decoder starts from zeros, and transformers' from the padding's embedding.

    The first position cancels that. Zeroing the row instead would change the padding's logit.
    """
    width = table.shape[1]

    def sinusoids(first: Array | float = 0.0) -> Array:
        rates = 1e-4 ** (np.arange(width // 2) / max(1, width // 2 - 1))
        angles = np.outer(np.arange(length), rates)
        values = np.hstack([np.sin(angles), np.cos(angles)])
        values[0] += first
        return values.astype(np.float32)

    def from_zeros() -> Array:
        return sinusoids(-math.sqrt(width) * table.rows(0, 1)[0].astype(float))

    because = "the original's sinusoids, whose frequencies are not transformers' own"
    for side, compute in (("encoder", sinusoids), ("decoder", from_zeros)):
        values = Tensor.computed((length, width), np.dtype(np.float32), compute)
        yield fill(f"{side}.embed_positions.weight", values, because=because)


FAMILY = Family(
    name="pegasus",
    reads=Tf1Checkpoint,
    matches=lambda checkpoint: _scope(checkpoint) is not None,
    plan=_plan,
    switches=tokenizer.SWITCHES,
    takes="PEGASUS",
    becomes=ARCHITECTURE.class_prefix,
    reference="the checkpoint's own graph, and a reimplemented forward pass",
    page="pegasus-funnel.md",
)
