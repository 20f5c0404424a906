"""RoBERTa and XLM-R: masked language model, classifier or bare encoder, post-norm or pre-norm."""

from typing import TYPE_CHECKING

from hubport.sdk import FAIRSEQ, Conversion, Draft, Family, Reference, Target, probes
from hubport.sdk.architectures import BARE, CLASSIFIER, MASKED_LM, Architecture, bert
from hubport.sdk.fairseq import FairseqCheckpoint, heads, layers
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.vocabulary import Vocabulary, plan_vocabulary
from hubport.sdk.rules import Rules, constant, drop, duplicate, fill, module, move, repeat, under
from hubport.sdk.tokenizers import MASK, Dictionary

if TYPE_CHECKING:
    from hubport.families.fairseq.roberta.reference import RobertaRequest

ENCODER, LM_HEAD = "encoder.sentence_encoder", "encoder.lm_head"
EMBEDDING = f"{ENCODER}.embed_tokens.weight"
POSITION_OFFSET = Dictionary.pad + 1

ARCHITECTURES = ("roberta", "roberta_base", "roberta_large", "roberta_prenorm", "xlm")
TASKS_THAT_ADD_MASK = (
    "masked_lm",
    "multilingual_masked_lm",
    "sentence_prediction",
    "sentence_ranking",
)
HEADS = {"fill-mask": MASKED_LM, heads.TASK: CLASSIFIER, "feature-extraction": BARE}
INEXPRESSIBLE = {
    "quant_noise_pq": "adds a projection after the embeddings",
    "adaptive_input": "splits the embedding by frequency",
}
LAYER: Rules = [layers.ENCODER_LAYER, layers.FAST_PATH_COPIES]


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return checkpoint.architecture in ARCHITECTURES or EMBEDDING in checkpoint.tensors


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    _note_unknown_code(checkpoint, draft)
    usual = "fill-mask" if checkpoint.children(LM_HEAD) else "feature-extraction"
    task = heads.choose_task(checkpoint, draft, HEADS, usual, what="a RoBERTa checkpoint")
    activation = _record_encoder(checkpoint, draft)
    vocabulary = plan_vocabulary(
        checkpoint,
        draft,
        rows=checkpoint.shape(EMBEDDING, rank=2)[0],
        added=(MASK,),
        max_length=draft.settings["max_position_embeddings"] - POSITION_OFFSET,
    )
    architecture = _architecture(checkpoint, draft, vocabulary)
    suffix = HEADS[task]
    draft.settings.record("shape", vocab_size=vocabulary.size)
    draft.settings.record(
        "architecture",
        **architecture.class_settings(suffix),
        bos_token_id=vocabulary.bos,
        pad_token_id=Dictionary.pad,
        eos_token_id=vocabulary.eos,
    )

    rules: list[Rules] = [under(ENCODER, "", _encoder(checkpoint, draft, architecture, vocabulary))]
    head = None
    if task == "fill-mask":
        rules.append(_lm_head(checkpoint, draft, vocabulary, activation))
    elif task == heads.TASK:
        head = heads.choose_head(checkpoint, draft.recipe.part)
        rules.append(heads.classifier(checkpoint, draft, head, bert.WIDTH))
        layers.record_options(
            draft, checkpoint.model, {"classifier_dropout": ("pooler_dropout", 0.0)}
        )
    else:
        draft.notes.append("fairseq has no pooler: load the model with add_pooling_layer=False.")
    if task != "fill-mask":
        rules.append([drop(f"{LM_HEAD}.*", because=f"language model head, unused in {task}")])
    rules.append([heads.UNUSED_HEADS, *layers.BOOKKEEPING])
    labels = len(draft.settings.get("id2label", ()))

    request: RobertaRequest = {
        "checkpoint": checkpoint.path,
        "text": vocabulary.request,
        "texts": [*([text] for text in probes.TEXTS + probes.masked(MASK)), *probes.PAIRS],
        "task": task,
        "head": head,
        "labels": heads.labels_for_reference(checkpoint, draft, head),
    }
    return draft.finish(
        origin="fairseq XLM-R" if _uses_sentencepiece(vocabulary) else "fairseq RoBERTa",
        task=task,
        tensors=checkpoint.tensors,
        rules=rules,
        roles=architecture.roles(draft.settings, suffix, labels=labels, lacks_pooler=True),
        target=Target(f"AutoModel{suffix}", vocabulary.aliases, () if suffix else ("pooler",)),
        reference=Reference(FAIRSEQ, f"{__name__}.reference", request),
    )


def _encoder(
    checkpoint: FairseqCheckpoint, draft: Draft, architecture: Architecture, vocabulary: Vocabulary
) -> Rules:
    no_types = constant((1, draft.settings[bert.WIDTH]), checkpoint.tensors[EMBEDDING].dtype)
    return [
        move("embed_tokens.weight", "words.weight", vocabulary.grow_embedding),
        _positions(checkpoint, draft),
        fill("types.weight", no_types, because="zeros: fairseq has no token types"),
        module("layernorm_embedding", "embedding_norm")
        if architecture is not bert.XLM_R_XL
        else [],
        repeat(draft.settings["num_hidden_layers"], "layers.{n}", "layer.{n}", LAYER),
        module("layer_norm", "final_norm")
        if architecture in (bert.XLM_R_XL, bert.ROBERTA_PRE_NORM)
        else [],
    ]


def _positions(checkpoint: FairseqCheckpoint, draft: Draft) -> Rules:
    count, width = draft.settings["max_position_embeddings"], draft.settings[bert.WIDTH]
    if checkpoint.model.get("no_token_positional_embeddings"):
        zeros = constant((count, width), layers.FLOAT32)
        return [fill("positions.weight", zeros, because="zeros: the model has no positions")]
    if f"{ENCODER}.embed_positions._float_tensor" in checkpoint.tensors:
        sinusoids = layers.sinusoids(count, width, Dictionary.pad)
        return [fill("positions.weight", sinusoids, because="fairseq's sinusoids")]
    return [move("embed_positions.weight", "positions.weight")]


def _lm_head(
    checkpoint: FairseqCheckpoint, draft: Draft, vocabulary: Vocabulary, activation: str
) -> Rules:
    if activation != "gelu":
        draft.refusals.add(
            f"the language model head uses {activation}, "
            "and that of transformers always applies gelu",
            hint="--task feature-extraction converts the encoder without it",
        )
    is_tied = not checkpoint.model.get("untie_weights_roberta")
    draft.settings.record("checkpoint", tie_word_embeddings=is_tied)
    head: Rules = [
        module("dense", "lm.dense"),
        module("layer_norm", "lm.norm"),
        move("bias", "lm.bias", vocabulary.grow_bias),
    ]
    if is_tied:
        return [under(LM_HEAD, "", head), duplicate(f"{LM_HEAD}.weight", of=EMBEDDING)]
    weight = move("weight", "untied.weight", vocabulary.grow_embedding)
    return under(LM_HEAD, "", [head, weight, move("bias", "untied.bias", vocabulary.grow_bias)])


def _record_encoder(checkpoint: FairseqCheckpoint, draft: Draft) -> str:
    """Record the encoder's settings, and return fairseq's name for its activation."""
    options, settings = checkpoint.model, draft.settings
    layers.refuse_options(draft, options, INEXPRESSIBLE)
    if not options.get("no_scale_embedding", True):
        draft.refusals.add("no_scale_embedding is off, and the transformers class never scales")
    settings.record(
        "shape",
        hidden_size=checkpoint.shape(EMBEDDING, rank=2)[1],
        intermediate_size=checkpoint.shape(f"{ENCODER}.layers.0.fc1.weight", rank=2)[0],
        num_hidden_layers=len(checkpoint.children(f"{ENCODER}.layers")),
        type_vocab_size=1,
    )
    layers.check_layer_count(checkpoint, draft, "encoder", settings["num_hidden_layers"])
    if (table := f"{ENCODER}.embed_positions.weight") in checkpoint.tensors:
        settings.record("shape", max_position_embeddings=checkpoint.shape(table, rank=2)[0])
    else:
        length = layers.count_option(options, "max_positions", 512)
        settings.record("checkpoint", max_position_embeddings=length + POSITION_OFFSET)
    settings.record("architecture", layer_norm_eps=layers.LAYER_NORM_EPSILON)
    dropouts = {
        "hidden_dropout_prob": ("dropout", 0.1),
        "attention_probs_dropout_prob": ("attention_dropout", 0.1),
    }
    layers.record_options(draft, options, dropouts)
    layers.record_heads(
        draft, options, "encoder_attention_heads", "num_attention_heads", bert.WIDTH
    )
    return layers.record_activation(draft, options, "hidden_act", default="gelu")


def _architecture(
    checkpoint: FairseqCheckpoint, draft: Draft, vocabulary: Vocabulary
) -> Architecture:
    modules = checkpoint.children(ENCODER)
    has_embedding_norm = "layernorm_embedding" in modules
    is_pre_norm = checkpoint.model.get("encoder_normalize_before", "layer_norm" in modules)
    if is_pre_norm:
        return bert.ROBERTA_PRE_NORM if has_embedding_norm else bert.XLM_R_XL
    if not checkpoint.model.get("layernorm_embedding", True):
        draft.refusals.add("layernorm_embedding is off, and every post-norm class has that norm")
    return bert.XLM_R if _uses_sentencepiece(vocabulary) else bert.ROBERTA


def _uses_sentencepiece(vocabulary: Vocabulary) -> bool:
    return vocabulary.subwords is not None and vocabulary.subwords.kind == "sentencepiece"


def _note_unknown_code(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    layers.note_unknown_architecture(checkpoint, draft, ARCHITECTURES, read_as="RoBERTa")
    task = checkpoint.task
    draft.hint(
        "task",
        "masked_lm",
        "that the checkpoint's own task prepares text as masked_lm does",
        is_needed=task.get("_name") not in TASKS_THAT_ADD_MASK,
    )
    is_framed_by_options = task.get("_name") in ("sentence_prediction", "sentence_ranking")
    for option, symbol, doubt in (
        ("init_token", Dictionary.bos, "that a text starts with <s>"),
        ("separator_token", Dictionary.eos, "that </s></s> joins a pair of texts"),
    ):
        is_needed = is_framed_by_options and task.get(option) != symbol
        draft.hint(
            option, symbol, f"{doubt}: training's {option} was not that", is_needed=is_needed
        )


FAMILY = Family(
    name="roberta",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    switches=MOSES_SWITCHES,
    takes="RoBERTa and XLM-R, also pre-norm",
    becomes="Roberta, XLMRoberta, XLMRobertaXL or RobertaPreLayerNorm",
    reference=FAIRSEQ.description,
    page="fairseq.md",
)
