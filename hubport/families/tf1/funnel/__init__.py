"""The Funnel Transformer, as laiguokun/Funnel-Transformer trains it in TensorFlow."""

from collections.abc import Iterator
from dataclasses import replace

from hubport.sdk import (
    TENSORFLOW,
    Conversion,
    Correction,
    Draft,
    Family,
    Reference,
    SourceError,
    Target,
    probes,
)
from hubport.sdk.architectures import funnel
from hubport.sdk.rules import Move, Rules, in_turn, move, reshape, transpose
from hubport.sdk.tf1 import TRAINING_STATE, Tf1Checkpoint, heads, vocabulary, within
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.layers import dense, norm, scoped
from hubport.sdk.tf1.other_heads import optimizer_slots
from hubport.sdk.tokenizers import Tokenizer

from . import options, tasks

WORDS = "input/word_embedding/lookup_table"
ROLES = {f"{name}_token": f"<{name}>" for name in ("cls", "sep", "unk", "pad", "mask")}
POOLED_MASK = Correction(
    "masks a pooling window that holds both a token and padding, to which the original attends",
    module="FunnelAttentionStructure",
    member="pool_tensor",
    argument="mode",
    value="max",
    instead_of="min",
)
PADDING = (
    "Funnel's outputs depend on the padding, in the original too: pooling drops the last position "
    "and mixes padding with tokens. The original pads every text to one length, so do the same, "
    'with padding="max_length".'
)


def _scope(checkpoint: Tf1Checkpoint) -> str | None:
    scopes = (name.removesuffix(WORDS) for name in checkpoint.weights if name.endswith(WORDS))
    return next((s.rstrip("/") for s in scopes if checkpoint.has(f"{s}encoder/layer_0/*")), None)


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    if checkpoint.part not in (None, "discriminator"):
        raise SourceError(
            f"--part {checkpoint.part}: only the discriminator converts, as transformers has no "
            "class for Funnel's generator, which projects its embeddings",
            hint="leave --part out",
        )
    draft.notes[:0] = checkpoint.notes
    scope = _scope(checkpoint) or ""
    config = Config.read(draft, also=(options.FILE, "*net_config*.json"))
    depths = options.record(checkpoint, config, scope)
    offered, leftovers = tasks.offered(checkpoint, config, scope, depths)
    head = heads.choose(draft, offered)
    if draft.recipe.labels and "id2label" not in draft.settings:
        draft.refusals.add(f"a {head.kind.task} model has no labels", hint="leave --labels out")
    has_decoder = checkpoint.has(within(scope, "decoder/*"))
    decodes = has_decoder if head.kind is heads.NO_HEAD else head.kind in tasks.FOR_TOKENS
    architecture, suffix = funnel.FUNNEL if decodes else funnel.FUNNEL_BASE, head.kind.suffix
    draft.settings.record("architecture", **architecture.class_settings(suffix))
    if is_pooled := len(depths.blocks) > 1:
        draft.warnings.append(PADDING)
    body = scoped(scope, "", _body(config, depths, decodes=decodes))
    rules = [*body, *scoped(scope, "", head.rules)]
    # What stands in a scope that is used may belong to it, as a layer that the config omits does.
    used = [name for rule in rules if isinstance(rule, Move) for name in rule.sources]
    leftovers = [rule for rule in leftovers if not any(map(rule.matches, used))]
    request = {
        "prefix": checkpoint.path,
        "tower": within(checkpoint.top.rstrip("/"), scope).rstrip("/"),
        "head": head.kind.name,
        "head_scope": head.scope or None,
        "tokenizer": vocabulary.plan_tokenizer(config, _tokenizer, max_length=options.LENGTH),
        "configs": config.own_files,
        "texts": [*([text] for text in probes.TEXTS), *probes.PAIRS],
    }
    slots = optimizer_slots(checkpoint, draft, body)
    return draft.finish(
        origin="TensorFlow Funnel",
        task=head.kind.task,
        tensors=checkpoint.tensors,
        rules=[rules, TRAINING_STATE, slots, leftovers],
        roles=architecture.roles(draft.settings, suffix, labels=head.outputs),
        target=Target(f"AutoModel{suffix}", corrections=(POOLED_MASK,) if is_pooled else ()),
        reference=Reference(TENSORFLOW, f"{__name__}.reference", request, from_disk="copied"),
    )


def _body(config: Config, depths: options.Depths, *, decodes: bool) -> Rules:
    yield move(WORDS, "embeddings.word_embeddings.weight")
    yield norm("input/LayerNorm", "embeddings.layer_norm")
    layer = list(_layer(config[funnel.WIDTH]))
    for block, numbers in enumerate(depths.blocks):
        for place, n in enumerate(numbers):
            yield scoped(f"encoder/layer_{n}", f"encoder.blocks.{block}.{place}", layer)
    for place, n in enumerate(depths.decoder if decodes else ()):
        yield scoped(f"decoder/layer_{n}", f"decoder.layers.{place}", layer)


def _layer(width: int) -> Iterator[Rules]:
    """A projection's kernel has an axis for the heads, and one for their size."""
    into_heads = in_turn(reshape(width, -1), transpose)
    yield scoped(
        "rel_attn",
        "attention",
        [move(f"{name}/kernel", f"{name}_head.weight", into_heads) for name in "qkv"],
        [move(f"{name}/bias", f"{name}_head.bias", reshape(-1)) for name in "kv"],
        [move(name, name) for name in ("r_w_bias", "r_r_bias", "r_s_bias", "seg_embed")],
        move("r/kernel", "r_kernel"),
        move("o/kernel", "post_proj.weight", in_turn(reshape(-1, width), transpose)),
        move("o/bias", "post_proj.bias"),
        norm("LayerNorm", "layer_norm"),
    )
    feed_forward = [dense(f"layer_{n}", f"linear_{n}") for n in (1, 2)]
    yield scoped("ff", "ffn", feed_forward, norm("LayerNorm", "layer_norm"))


def _tokenizer(config: Config, max_length: int) -> tuple[Tokenizer, vocabulary.Described]:
    """BERT's WordPiece, with other names for its special tokens and a segment for `<cls>` alone."""
    tokenizer, described = vocabulary.wordpiece(config, max_length, roles=ROLES, cls_type=2)
    if b"(unused " in tokenizer.files["vocab.txt"]:
        raise SourceError(
            "the vocabulary has a repeated or empty line, which shifts the ids in Funnel's code",
            hint="remove the repeats, or pass --tokenizer none",
        )
    # Given a pad_token_id, the class zeroes that row on loading, and pooling mixes it with tokens.
    return replace(tokenizer, special_ids={}), described


FAMILY = Family(
    name="funnel",
    reads=Tf1Checkpoint,
    matches=lambda checkpoint: _scope(checkpoint) is not None,
    plan=_plan,
    switches=vocabulary.CASING_SWITCH,
    takes="Funnel Transformer",
    becomes=funnel.FUNNEL.class_prefix,
    reference="a reimplemented forward pass",
    page="pegasus-funnel.md",
)
