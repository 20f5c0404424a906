"""`transformer_lm`: XGLM or BioGpt where its options fit, and OPT for the rest."""

import math
from typing import TYPE_CHECKING

from hubport.sdk import FAIRSEQ, Conversion, Draft, Family, Reference, SourceError, Target, probes
from hubport.sdk.architectures import CAUSAL_LM, Architecture, bart
from hubport.sdk.fairseq import FairseqCheckpoint, heads, layers, layouts, stack
from hubport.sdk.fairseq.generation import write_generation_config
from hubport.sdk.fairseq.languages import chosen_language, required_langs
from hubport.sdk.fairseq.layers import FLOAT32
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.fairseq.vocabulary import Vocabulary, plan_vocabulary
from hubport.sdk.rules import Operation, Rules, blockwise, drop, duplicate, in_turn, module, move
from hubport.sdk.tokenizers import BOS, EOS, Dictionary, Framing

from .prompts import PROMPT_TASK, with_prompt

if TYPE_CHECKING:
    from .reference import LanguageModelRequest

BASE = "transformer_lm"
TASK = "text-generation"
OUTPUT = "decoder.output_projection.weight"
XGLM_HEADS, OPT_HEADS = "attention_heads", "num_attention_heads"
MULTILINGUAL_TASK = "multilingual_language_modeling"
BIOGPT_DROPOUTS = {
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
}
BIOGPT_ARCHITECTURES = {
    "transformer_lm_prompt": "transformer_lm",
    "transformer_lm_prompt_biogpt": "transformer_lm_gpt2_small",
    "transformer_lm_prompt_biogpt_large": "transformer_lm_gpt2_big",
}
"""Its plug-in changes only how pretrained weights are loaded."""
FUSED_LOSS: Rules = [
    drop("decoder.mevo_layer.trigger.trigger", because="placeholder of training's fused loss"),
    duplicate("decoder.mevo_layer.proj_weight", of="decoder.embed_tokens.weight"),
]


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return checkpoint.architecture.startswith("transformer_lm")


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    checkpoint = layers.with_stock_architecture(checkpoint, draft, BIOGPT_ARCHITECTURES)
    check_options(checkpoint, draft)
    if checkpoint.task.get("_name") not in ("language_modeling", MULTILINGUAL_TASK):
        doubt = "that the checkpoint's own task prepares text as language_modeling does"
        draft.hint("task", "language_modeling", doubt)
    if draft.recipe.as_family and "stock_architecture" not in draft.hints:
        layers.note_unknown_architecture(
            checkpoint, draft, [BASE], read_as="a language model", base=BASE
        )
    decoder = Stack(checkpoint, "decoder")
    framing = _framing(checkpoint, draft)
    added = framing.tags
    if checkpoint.task.get("_name") == PROMPT_TASK:
        framing, added = with_prompt(framing, checkpoint, draft)
    vocabulary = plan_vocabulary(
        checkpoint,
        draft,
        rows=decoder.rows,
        added=added,
        max_length=decoder.max_length,
        framing=framing,
    )
    return plan_decoder(decoder, draft, vocabulary, framing, "language model", __name__)


def plan_decoder(
    decoder: Stack, draft: Draft, vocabulary: Vocabulary, framing: Framing, name: str, family: str
) -> Conversion:
    """All but the tokenizer. `family` is the package whose reference runs."""
    checkpoint, settings = decoder.checkpoint, draft.settings
    settings.record(
        "shape",
        vocab_size=vocabulary.size,
        max_position_embeddings=decoder.max_length,
    )
    settings.record(
        "architecture",
        bos_token_id=vocabulary.symbols.ids.get(framing.before[0], Dictionary.bos),
        pad_token_id=Dictionary.pad,
        eos_token_id=Dictionary.eos,
    )
    layers.check_layer_count(checkpoint, draft, "decoder", decoder.depth)
    architecture = _architecture(decoder)
    is_xglm, is_biogpt = architecture is bart.XGLM, architecture is bart.BIOGPT
    activation = "hidden_act" if is_biogpt else "activation_function"
    layers.record_activation(draft, checkpoint.model, activation, default="relu")
    dropouts = BIOGPT_DROPOUTS if is_biogpt else {}
    stack.record_dropouts(checkpoint, draft, layerdrop="decoder_layerdrop", **dropouts)
    settings.record("architecture", **architecture.class_settings(CAUSAL_LM))
    rules = (_xglm if is_xglm else _biogpt if is_biogpt else _opt)(decoder, draft, vocabulary)
    unbarred = range(vocabulary.rows, vocabulary.size)
    write_generation_config(
        draft, positions=decoder.max_length, closing=Dictionary.eos, unbarred=unbarred
    )
    request: LanguageModelRequest = {
        "checkpoint": checkpoint.path,
        "text": vocabulary.request,
        "texts": probes.TEXTS,
        "stores_positions": not is_xglm,
        "heads_key": XGLM_HEADS if is_xglm else OPT_HEADS,
        "config_keys": {option: key for key, option in dropouts.items()},
    }
    return draft.finish(
        origin=f"fairseq {name}",
        task=TASK,
        tensors=checkpoint.tensors,
        rules=[rules, FUSED_LOSS, heads.other_heads(checkpoint, draft, TASK), stack.LEFTOVERS],
        roles=architecture.roles(settings, CAUSAL_LM),
        target=Target("AutoModelForCausalLM", vocabulary.aliases),
        reference=Reference(FAIRSEQ, f"{family}.reference", request, from_disk="mapped"),
    )


def _architecture(decoder: Stack) -> Architecture:
    is_projected = decoder.has("project_in_dim") or decoder.has("project_out_dim")
    if is_projected or not decoder.has("layer_norm"):
        return bart.OPT
    if decoder.positions == "sinusoidal":
        return bart.XGLM
    has_gelu = decoder.checkpoint.model.get("activation_fn") == "gelu"
    is_biogpt = decoder.positions == "learned" and _scales(decoder) and has_gelu
    return bart.BIOGPT if is_biogpt else bart.OPT


def _framing(checkpoint: FairseqCheckpoint, draft: Draft) -> Framing:
    """One symbol starts a text, and none ends it."""
    start, tags = BOS if checkpoint.task.get("add_bos_token") else EOS, tuple[str, ...]()
    if start == BOS and checkpoint.task.get("_name") == MULTILINGUAL_TASK:
        start, tags = _language_tags(checkpoint, draft)
    return Framing(before=(start,), after=(), between=(), tags=tags)


def _language_tags(checkpoint: FairseqCheckpoint, draft: Draft) -> tuple[str, tuple[str, ...]]:
    """The chosen language's tag, and all of them in the task's order."""
    if not draft.recipe.wants_tokenizer:
        draft.notes.append("A text starts with its language's tag, which only the dictionary has.")
        return BOS, ()
    known = required_langs(checkpoint, draft, is_sorted=True)
    default = "en_XX" if "en_XX" in known else known[0]  # the task's own default
    if (language := chosen_language(checkpoint, draft, "source_lang", default)) not in known:
        raise SourceError(
            f"the model has no language {language}",
            hint=f"--set source_lang takes {', '.join(known)}",
        )
    draft.notes.append(
        f"The tokenizer starts a text with <{language}>. For another language, put its tag "
        "there, or convert with --set source_lang."
    )
    return f"<{language}>", tuple(f"<{name}>" for name in known)


def _xglm(decoder: Stack, draft: Draft, vocabulary: Vocabulary) -> Rules:
    options, settings = decoder.checkpoint.model, draft.settings
    settings.record(
        "shape", ffn_dim=decoder.inner_width, d_model=decoder.width, num_layers=decoder.depth
    )
    settings.record(
        layers.origin_of(options, "no_scale_embedding"), scale_embedding=_scales(decoder)
    )
    layers.record_heads(draft, options, "decoder_attention_heads", XGLM_HEADS, "d_model")
    return [
        move(decoder.embedding, "embed_tokens.weight", vocabulary.grow_embedding),
        decoder.layer_rules(),
        module("decoder.layer_norm", "layer_norm"),
        _output(decoder, draft, vocabulary, may_tie=True),
    ]


def _biogpt(decoder: Stack, draft: Draft, vocabulary: Vocabulary) -> Rules:
    options, settings = decoder.checkpoint.model, draft.settings
    settings.record(
        "shape",
        hidden_size=decoder.width,
        intermediate_size=decoder.inner_width,
        num_hidden_layers=decoder.depth,
    )
    settings.record(layers.origin_of(options, "no_scale_embedding"), scale_embedding=True)
    layers.record_heads(draft, options, "decoder_attention_heads", OPT_HEADS, "hidden_size")
    return [
        move(decoder.embedding, "embed_tokens.weight", vocabulary.grow_embedding),
        decoder.position_table("embed_positions.weight", length=decoder.max_length, first_row=2),
        decoder.layer_rules(),
        module("decoder.layer_norm", "layer_norm"),
        _output(decoder, draft, vocabulary, may_tie=True),
    ]


def _opt(decoder: Stack, draft: Draft, vocabulary: Vocabulary) -> Rules:
    checkpoint, settings = decoder.checkpoint, draft.settings
    width, outer = "hidden_size", "word_embed_proj_dim"
    settings.record(
        "shape",
        ffn_dim=decoder.inner_width,
        hidden_size=decoder.width,
        num_hidden_layers=decoder.depth,
        word_embed_proj_dim=checkpoint.shape(decoder.embedding, rank=2)[1],
        _remove_final_layer_norm=decoder.is_pre_norm and not decoder.has("layer_norm"),
    )
    settings.record("checkpoint", do_layer_norm_before=decoder.is_pre_norm)
    layers.record_heads(draft, checkpoint.model, "decoder_attention_heads", OPT_HEADS, width)
    embed = vocabulary.grow_embedding
    if _scales(decoder):
        embed = in_turn(embed, _scaling(decoder, draft))
    rules: list[Rules] = [
        [move(decoder.embedding, "embed_tokens.weight", embed)],
        decoder.position_table("embed_positions.weight", length=decoder.max_length, first_row=2),
        decoder.layer_rules(),
        _output(decoder, draft, vocabulary, may_tie=not _scales(decoder)),
    ]
    if decoder.has("layer_norm"):
        rules.append(module("decoder.layer_norm", "layer_norm"))
    if settings[outer] != settings[width]:
        names = ("project_in", "project_out")
        rules.append([move(f"decoder.{name}_dim.weight", f"{name}.weight") for name in names])
    return rules


def _output(decoder: Stack, draft: Draft, vocabulary: Vocabulary, *, may_tie: bool) -> Rules:
    is_tied = stack.ties_output(decoder.checkpoint)
    draft.settings.record("checkpoint", tie_word_embeddings=is_tied and may_tie)
    repeats = [duplicate(OUTPUT, of=decoder.embedding)] if is_tied else []
    if is_tied and may_tie:
        return repeats
    source = decoder.embedding if is_tied else OUTPUT
    return [repeats, move(source, "untied.weight", vocabulary.grow_embedding)]


def _scaling(decoder: Stack, draft: Draft) -> Operation:
    """OPT never scales its embeddings, so the factor goes into them."""
    scale = FLOAT32.type(math.sqrt(decoder.width))
    draft.notes.append("The embedding is stored times its scale, and is not tied to the output.")
    if draft.recipe.dtype not in (None, "float32") and math.frexp(scale)[0] != 0.5:
        draft.refusals.add(
            f"as {draft.recipe.dtype}, the scaled embedding rounds otherwise than the original's",
            hint="leave out --dtype",
        )
    return lambda table: blockwise(table, lambda rows: rows.astype(FLOAT32) * scale, FLOAT32)


def _scales(decoder: Stack) -> bool:
    return not decoder.checkpoint.model.get("no_scale_embedding")


def check_options(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    draft.choose_task([TASK], "a language model cannot become")
    layers.refuse_options(draft, checkpoint.model, {"layernorm_embedding": "norms the embeddings"})
    targets = dict.fromkeys(("self_target", "past_target"), "predicts another token than the next")
    layers.refuse_options(draft, checkpoint.task, targets)
    if checkpoint.task.get("output_dictionary_size", -1) != -1:
        draft.refusals.add("output_dictionary_size predicts only a part of the dictionary")
    stack.check_options(checkpoint, draft)


FAMILY = Family(
    name="language_model",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    switches=MOSES_SWITCHES,
    layout={**layouts.stack("decoder"), "lm.output": [OUTPUT]},
    takes="transformer_lm and BioGPT",
    becomes="XGLM, BioGpt or OPT",
    reference=f"{FAIRSEQ.description} and its generator",
    page="fairseq-generative.md#language-models",
)
