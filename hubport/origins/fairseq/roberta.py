"""RoBERTa and XLM-R: masked language model, classifier or bare encoder, post-norm or pre-norm."""

from dataclasses import dataclass

from hubport.errors import SourceError, UsageError
from hubport.mapping.operations import constant
from hubport.mapping.rules import Rules, drop, duplicate, fill, linear, move, norm, repeat, under
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.fairseq import heads, layers
from hubport.origins.fairseq.checkpoint import Checkpoint
from hubport.origins.fairseq.vocabulary import Vocabulary, plan_vocabulary
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import FAIRSEQ
from hubport.reference.workers.wire import RobertaRequest
from hubport.tokenization.dictionary import MASK, Dictionary

NAME = "RoBERTa and XLM-R"

ENCODER, LM_HEAD = "encoder.sentence_encoder", "encoder.lm_head"
EMBEDDING = f"{ENCODER}.embed_tokens.weight"
WIDTH, INNER = "hidden_size", "intermediate_size"
POSITION_OFFSET = Dictionary.pad + 1

ARCHITECTURES = ("roberta", "roberta_base", "roberta_large", "roberta_prenorm", "xlm")
TASKS_THAT_ADD_MASK = (
    "masked_lm",
    "multilingual_masked_lm",
    "sentence_prediction",
    "sentence_ranking",
)
CLASS_SUFFIXES = {
    "fill-mask": "ForMaskedLM",
    "text-classification": "ForSequenceClassification",
    "feature-extraction": "",
}
INEXPRESSIBLE = {
    "quant_noise_pq": "adds a projection after the embeddings",
    "adaptive_input": "splits the embedding by frequency",
}


@dataclass(frozen=True)
class EncoderClasses:
    """A transformers class, by where it keeps its layer norms."""

    model_type: str
    class_prefix: str
    scope: str
    attention_norm: str = "attention.output.LayerNorm"
    feed_forward_norm: str = "output.LayerNorm"
    embedding_norm: str | None = "embeddings.LayerNorm"
    closing_norm: str | None = None


ROBERTA = EncoderClasses("roberta", "Roberta", "roberta")
XLM_R = EncoderClasses("xlm-roberta", "XLMRoberta", "roberta")
PRE_NORM = EncoderClasses(
    "xlm-roberta-xl",
    "XLMRobertaXL",
    "roberta",
    attention_norm="attention.self_attn_layer_norm",
    feed_forward_norm="LayerNorm",
    embedding_norm=None,
    closing_norm="encoder.LayerNorm",
)
PRE_NORM_WITH_EMBEDDING_NORM = EncoderClasses(
    "roberta-prelayernorm",
    "RobertaPreLayerNorm",
    "roberta_prelayernorm",
    attention_norm="attention.LayerNorm",
    feed_forward_norm="intermediate.LayerNorm",
    closing_norm="LayerNorm",
)


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.architecture in ARCHITECTURES or EMBEDDING in checkpoint.tensors


def plan(checkpoint: Checkpoint, draft: Draft) -> Conversion:
    _note_unknown_code(checkpoint, draft)
    task = _task(checkpoint, draft)
    activation = _record_encoder(checkpoint, draft)
    vocabulary = plan_vocabulary(
        checkpoint,
        draft,
        rows=checkpoint.shape(EMBEDDING, rank=2)[0],
        added=(MASK,),
        max_length=draft.settings["max_position_embeddings"] - POSITION_OFFSET,
    )
    layout = _layout(checkpoint, draft, vocabulary)
    suffix = CLASS_SUFFIXES[task]
    draft.settings.record("shape", vocab_size=vocabulary.size)
    draft.settings.record(
        "architecture",
        model_type=layout.model_type,
        architectures=[layout.class_prefix + (suffix or "Model")],
        bos_token_id=vocabulary.bos,
        pad_token_id=Dictionary.pad,
        eos_token_id=vocabulary.eos,
    )

    rules: list[Rules] = [
        under(
            ENCODER, layout.scope if suffix else "", _encoder(checkpoint, draft, layout, vocabulary)
        )
    ]
    head = None
    if task == "fill-mask":
        rules.append(_lm_head(checkpoint, draft, vocabulary, activation))
    elif task == "text-classification":
        head = heads.choose_head(checkpoint, draft.recipe.part)
        rules.append(heads.classifier(checkpoint, draft, head, "classifier", WIDTH))
        layers.record_options(
            draft, checkpoint.model, {"classifier_dropout": ("pooler_dropout", 0.0)}
        )
    else:
        draft.notes.append("fairseq has no pooler: load the model with add_pooling_layer=False.")
    if task != "fill-mask":
        rules.append([drop(f"{LM_HEAD}.*", because=f"language model head, unused in {task}")])
    rules.append([heads.UNUSED_HEADS, *layers.BOOKKEEPING])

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
        target=Target(f"AutoModel{suffix}", vocabulary.aliases, () if suffix else ("pooler",)),
        reference=Reference(FAIRSEQ, "fairseq.roberta", request),
    )


def _encoder(
    checkpoint: Checkpoint, draft: Draft, layout: EncoderClasses, vocabulary: Vocabulary
) -> Rules:
    layer: Rules = [
        linear("self_attn.q_proj", "attention.self.query", WIDTH, WIDTH),
        linear("self_attn.k_proj", "attention.self.key", WIDTH, WIDTH),
        linear("self_attn.v_proj", "attention.self.value", WIDTH, WIDTH),
        linear("self_attn.out_proj", "attention.output.dense", WIDTH, WIDTH),
        norm("self_attn_layer_norm", layout.attention_norm, WIDTH),
        linear("fc1", "intermediate.dense", WIDTH, INNER),
        linear("fc2", "output.dense", INNER, WIDTH),
        norm("final_layer_norm", layout.feed_forward_norm, WIDTH),
        layers.FAST_PATH_COPIES,
    ]
    no_types = constant((1, draft.settings[WIDTH]), checkpoint.tensors[EMBEDDING].dtype)
    return [
        move("embed_tokens.weight", "embeddings.word_embeddings.weight", vocabulary.grow_embedding),
        _positions(checkpoint, draft),
        fill(
            "embeddings.token_type_embeddings.weight",
            no_types,
            because="zeros: fairseq has no token types",
        ),
        norm("layernorm_embedding", layout.embedding_norm, WIDTH) if layout.embedding_norm else [],
        repeat(draft.settings["num_hidden_layers"], "layers.{n}", "encoder.layer.{n}", layer),
        norm("layer_norm", layout.closing_norm, WIDTH) if layout.closing_norm else [],
    ]


def _positions(checkpoint: Checkpoint, draft: Draft) -> Rules:
    target = "embeddings.position_embeddings.weight"
    count, width = draft.settings["max_position_embeddings"], draft.settings[WIDTH]
    if checkpoint.model.get("no_token_positional_embeddings"):
        zeros = constant((count, width), layers.FLOAT32)
        return [fill(target, zeros, because="zeros: the model has no positions")]
    if f"{ENCODER}.embed_positions._float_tensor" in checkpoint.tensors:
        return [
            fill(
                target,
                layers.sinusoids(count, width, Dictionary.pad),
                because="fairseq's sinusoids",
            )
        ]
    return [move("embed_positions.weight", target, shape=("max_position_embeddings", WIDTH))]


def _lm_head(
    checkpoint: Checkpoint, draft: Draft, vocabulary: Vocabulary, activation: str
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
        linear("dense", "dense", WIDTH, WIDTH),
        norm("layer_norm", "layer_norm", WIDTH),
        move("bias", "bias", vocabulary.grow_bias, shape=("vocab_size",)),
    ]
    if is_tied:
        return [under(LM_HEAD, "lm_head", head), duplicate(f"{LM_HEAD}.weight", of=EMBEDDING)]
    # Untying the weight unties the bias too, and transformers then wants it under both names.
    projection = [
        move("weight", "decoder.weight", vocabulary.grow_embedding, shape=("vocab_size", WIDTH)),
        move("bias", "decoder.bias", vocabulary.grow_bias),
    ]
    return under(LM_HEAD, "lm_head", [head, projection])


def _task(checkpoint: Checkpoint, draft: Draft) -> str:
    if (task := draft.recipe.task) is not None:
        if task not in CLASS_SUFFIXES:
            raise SourceError(
                f"a RoBERTa checkpoint cannot become a {task} model",
                hint=f"--task is one of {', '.join(CLASS_SUFFIXES)}",
            )
        if draft.recipe.part and task != "text-classification":
            raise UsageError(f"--part names a classification head, which {task} does not use")
        return task
    if draft.recipe.part or checkpoint.children(heads.SCOPE):
        return "text-classification"
    return "fill-mask" if checkpoint.children(LM_HEAD) else "feature-extraction"


def _record_encoder(checkpoint: Checkpoint, draft: Draft) -> str:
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
    layers.record_heads(draft, options, "encoder_attention_heads", "num_attention_heads", WIDTH)
    return layers.record_activation(draft, options, "hidden_act", default="gelu")


def _layout(checkpoint: Checkpoint, draft: Draft, vocabulary: Vocabulary) -> EncoderClasses:
    modules = checkpoint.children(ENCODER)
    has_embedding_norm = "layernorm_embedding" in modules
    is_pre_norm = checkpoint.model.get("encoder_normalize_before", "layer_norm" in modules)
    if is_pre_norm:
        return PRE_NORM_WITH_EMBEDDING_NORM if has_embedding_norm else PRE_NORM
    if not checkpoint.model.get("layernorm_embedding", True):
        draft.refusals.add("layernorm_embedding is off, and every post-norm class has that norm")
    return XLM_R if _uses_sentencepiece(vocabulary) else ROBERTA


def _uses_sentencepiece(vocabulary: Vocabulary) -> bool:
    return vocabulary.subwords is not None and vocabulary.subwords.kind == "sentencepiece"


def _note_unknown_code(checkpoint: Checkpoint, draft: Draft) -> None:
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
