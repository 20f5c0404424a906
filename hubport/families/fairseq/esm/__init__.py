"""The protein language models ESM-1b, ESM-1v and ESM-2, with their contact head."""

from typing import TYPE_CHECKING

from hubport.sdk import (
    ESM,
    Array,
    Conversion,
    Draft,
    Family,
    Reference,
    SourceError,
    Target,
    Tensor,
)
from hubport.sdk.architectures import BARE, MASKED_LM, bert
from hubport.sdk.fairseq import FairseqCheckpoint, layers
from hubport.sdk.fairseq.sentence_encoder import EMBEDDING, ENCODER, LM_HEAD
from hubport.sdk.rules import Rules, drop, duplicate, module, move, repeat, under

from . import alphabet, contacts
from .architecture import ARCHITECTURE, POSITIONS

if TYPE_CHECKING:
    from .reference import EsmRequest

HEADS = {"fill-mask": MASKED_LM, "feature-extraction": BARE}
FREQUENCIES = "self_attn.rot_emb.inv_freq"
USUAL_ROWS = 1026
"""Of the table of positions. ESM-2 has none, and was trained on as many tokens."""


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    if checkpoint.has("*.row_self_attention.*"):
        raise SourceError("this is the MSA Transformer, for which transformers has no class")
    draft.refuse_part()
    task = draft.choose_task(HEADS, "an ESM checkpoint cannot become") or "fill-mask"
    is_rotary = checkpoint.has(f"{ENCODER}.layers.0.{FREQUENCIES}")
    _record_settings(checkpoint, draft, is_rotary)
    draft.settings.record("architecture", **ARCHITECTURE.class_settings(HEADS[task]))
    if draft.recipe.wants_tokenizer:
        alphabet.plan_tokenizer(draft, None if is_rotary else draft.settings[bert.LENGTH] - 2)
    regression, tensors = contacts.read(checkpoint, draft)
    unused = [drop(f"{LM_HEAD}.*", because=f"language model head, unused in {task}")]
    rules = [
        _encoder(checkpoint, draft, is_rotary),
        contacts.rules(tensors, draft),
        _lm_head() if HEADS[task] else unused,
        [duplicate(f"{LM_HEAD}.weight", of=EMBEDDING)],
    ]
    request: EsmRequest = {
        "checkpoint": checkpoint.path,
        "regression": regression,
        "has_head": task == "fill-mask",
        "has_tokenizer": draft.recipe.wants_tokenizer,
    }
    return draft.finish(
        origin="ESM-2" if is_rotary else "ESM-1b or ESM-1v",
        task=task,
        tensors=tensors,
        rules=rules,
        roles=ARCHITECTURE.roles(draft.settings, HEADS[task], lacks_pooler=True),
        target=Target(f"AutoModel{HEADS[task]}", absent_modules=() if HEADS[task] else ("pooler",)),
        reference=Reference(ESM, f"{__name__}.reference", request, from_disk="mapped"),
    )


def _record_settings(checkpoint: FairseqCheckpoint, draft: Draft, is_rotary: bool) -> None:
    settings, (rows, width) = draft.settings, checkpoint.shape(EMBEDDING, rank=2)
    if rows != len(alphabet.TOKENS):
        raise SourceError(
            f"the embedding has {rows} rows, and ESM's alphabet {len(alphabet.TOKENS)}"
        )
    settings.record(
        "shape",
        vocab_size=rows,
        hidden_size=width,
        intermediate_size=checkpoint.shape(f"{ENCODER}.layers.0.fc1.weight", rank=2)[0],
        num_hidden_layers=len(checkpoint.children(f"{ENCODER}.layers")),
        emb_layer_norm_before=checkpoint.has(f"{ENCODER}.emb_layer_norm_before.*"),
        **{POSITIONS: "rotary" if is_rotary else "absolute"},
    )
    if is_rotary:
        settings.record("architecture", max_position_embeddings=USUAL_ROWS)
    else:
        length, _ = checkpoint.shape(f"{ENCODER}.embed_positions.weight", rank=2)
        settings.record("shape", max_position_embeddings=length)
    settings.record(
        "architecture",
        layer_norm_eps=layers.LAYER_NORM_EPSILON,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        pad_token_id=alphabet.TOKENS.index("<pad>"),
        mask_token_id=alphabet.MASK_ID,
    )
    options = checkpoint.model
    layers.check_layer_count(checkpoint, draft, "encoder", settings["num_hidden_layers"])
    layers.record_options(draft, options, {"token_dropout": ("token_dropout", False)})
    layers.record_heads(
        draft, options, "encoder_attention_heads", "num_attention_heads", bert.WIDTH
    )
    draft.refusals.raise_if_any()  # some shapes depend on the number of heads


def _encoder(checkpoint: FairseqCheckpoint, draft: Draft, is_rotary: bool) -> Rules:
    layer: list[Rules] = [layers.ENCODER_LAYER]
    rules: list[Rules] = [module("emb_layer_norm_after", "final_norm")]
    if is_rotary:
        # They are kept as stored: training in half precision has rounded them.
        layer.append([move(FREQUENCIES, "frequencies")])
        rules.append([move("embed_tokens.weight", "words.weight")])
    else:
        rules.append(_absolute_embeddings(checkpoint, draft))
    if draft.settings["emb_layer_norm_before"]:
        rules.append(module("emb_layer_norm_before", "embedding_norm"))
    depth = draft.settings["num_hidden_layers"]
    return under(ENCODER, "", [rules, repeat(depth, "layers.{n}", "layer.{n}", layer)])


def _absolute_embeddings(checkpoint: FairseqCheckpoint, draft: Draft) -> Rules:
    """fair-esm zeroes the row of <mask> in place, then loads the tied head over the embedding.

    So the zeros stay only if the file holds the two as one tensor, as the releases do.
    """
    yield move("embed_positions.weight", "positions.weight")
    words = checkpoint.tensors[EMBEDDING]
    if checkpoint.tensors.get(f"{LM_HEAD}.weight", words).location != words.location:
        yield move("embed_tokens.weight", "words.weight")
        return
    draft.notes.append("The embedding of <mask> is zeros, as fair-esm makes it on loading.")
    yield move("embed_tokens.weight", "words.weight", _without_mask)


def _without_mask(words: Tensor) -> Tensor:
    def zeroed() -> Array:
        table = words.read().copy()
        table[alphabet.MASK_ID] = 0
        return table

    return Tensor.computed(words.shape, words.dtype, zeroed)


def _lm_head() -> Rules:
    head: Rules = [
        module("dense", "lm.dense"),
        module("layer_norm", "lm.norm"),
        [move("bias", "lm.bias")],
    ]
    return under(LM_HEAD, "", head)


FAMILY = Family(
    name="esm",
    reads=FairseqCheckpoint,
    matches=lambda checkpoint: checkpoint.has(f"{ENCODER}.emb_layer_norm_after.*"),
    plan=_plan,
    refines=("roberta",),
    takes="ESM-1b, ESM-1v and ESM-2",
    becomes="Esm",
    reference=ESM.description,
    page="esm.md",
)
