"""BERT as TF Hub and the Model Garden save it: a SavedModel, or a checkpoint of either kind."""

from collections.abc import Mapping
from pathlib import Path

from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle
from hubport.mapping.rules import Rules, drop, under
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.labels import record_labels
from hubport.origins.tensorflow.keras.model_garden_settings import plan_tokenizer, record_encoder
from hubport.origins.tensorflow.keras.model_garden_weights import (
    LM_HEAD,
    LOGITS,
    POOLER,
    WIDTH,
    Weights,
    layer_count,
    unused_parts,
)
from hubport.origins.tensorflow.research.checkpoint import TRAINING_STATE
from hubport.origins.tensorflow.research.config import Config
from hubport.parity import probes
from hubport.parity.target import Target
from hubport.reference.process import Reference
from hubport.reference.runtimes import TENSORFLOW

CLASS_SUFFIXES = {
    "feature-extraction": "",
    "fill-mask": "ForMaskedLM",
    "text-classification": "ForSequenceClassification",
    "question-answering": "ForQuestionAnswering",
}
_KERAS_OPTIMIZER = [drop(glob, because="optimizer state") for glob in ("*/[mv]", "Adam*/*")]


def recognises(tensors: Mapping[str, Tensor]) -> bool:
    """`tensors` go by their variables' names."""
    return layer_count(tensors) > 0


def plan_name_based(bundle: Bundle, draft: Draft) -> Conversion:
    """A checkpoint with no object graph, whose keys are the names themselves."""
    for path in bundle.files:
        draft.depend_on(path)
    drops = [TRAINING_STATE, _KERAS_OPTIMIZER]
    return plan(bundle, draft, bundle.tensors, drops, saved_model=None)


def plan(
    bundle: Bundle,
    draft: Draft,
    tensors: Mapping[str, Tensor],
    drops: Rules,
    *,
    saved_model: Path | None,
) -> Conversion:
    weights, settings, config = Weights(tensors), draft.settings, Config.read(draft)
    task = _task(weights, draft)
    suffix = CLASS_SUFFIXES[task]
    settings.record("architecture", model_type="bert", architectures=[f"Bert{suffix or 'Model'}"])
    record_encoder(config, weights, saved_model)
    tokenizer = plan_tokenizer(config, weights, saved_model)

    has_pooler = task == "text-classification" or (not suffix and weights.has(POOLER, "/kernel"))
    body = [weights.encoder(settings[WIDTH]), weights.pooler() if has_pooler else []]
    rules = [under("", "bert" if suffix else "", body), _head(weights, task, draft)]
    request = {
        "prefix": bundle.prefix,
        "saved_model": saved_model,
        "task": task,
        "tokenizer": tokenizer,
        "texts": [*([text] for text in probes.TEXTS), *probes.PAIRS],
        "vocab_size": settings["vocab_size"],
        "types": settings["type_vocab_size"],
        "max_length": settings["max_position_embeddings"],
        "heads": settings["num_attention_heads"],
        "activation": settings["hidden_act"],
        "epsilon": settings["layer_norm_eps"],
    }
    return draft.finish(
        origin="TensorFlow Model Garden BERT",
        task=task,
        tensors=tensors,
        rules=[rules, drops, unused_parts(task)],
        target=Target(f"AutoModel{suffix}", absent_modules=() if has_pooler else ("pooler",)),
        reference=Reference(TENSORFLOW, "model_garden", request),
    )


def _task(weights: Weights, draft: Draft) -> str:
    draft.refuse_part()
    if (task := draft.recipe.task) is not None:
        if task not in CLASS_SUFFIXES:
            raise SourceError(
                f"a Model Garden BERT cannot become a {task} model",
                hint=f"--task is one of {', '.join(CLASS_SUFFIXES)}",
            )
        return task
    if weights.has(LM_HEAD, "/output_bias/bias"):
        draft.notes.append("The encoder is converted with its pooler; see also --task fill-mask.")
        return "feature-extraction"
    if not weights.has(LOGITS, "/kernel"):
        return "feature-extraction"
    is_named = weights.has("sentence_prediction/logits/kernel")
    if not is_named and weights.shape(LOGITS, "/kernel")[1] == 2:
        raise SourceError(
            "the head has two outputs, which may be two classes or the two ends of an answer",
            hint="say which with --task text-classification or --task question-answering",
        )
    return "text-classification"


def _head(weights: Weights, task: str, draft: Draft) -> Rules:
    if task == "feature-extraction":
        return []
    if task == "fill-mask":
        draft.settings.record("architecture", tie_word_embeddings=True)
        return weights.lm_head()
    if task == "question-answering":
        return weights.dense(LOGITS, "qa_outputs", WIDTH, 2)
    record_labels(draft, count := weights.shape(LOGITS, "/kernel")[1])
    return weights.dense(LOGITS, "classifier", WIDTH, count)
