"""XLNet's heads: the language model, and those that its fine-tuning scripts add."""

import re

from hubport.sdk import Draft, SourceError, json_bytes, record_labels
from hubport.sdk.architectures import CAUSAL_LM
from hubport.sdk.rules import move
from hubport.sdk.tf1 import Graph, Tf1Checkpoint, heads
from hubport.sdk.tf1.layers import dense
from hubport.sdk.tf1.model import require_one_part

LANGUAGE_MODEL = heads.Kind("permutation-lm", "text-generation", CAUSAL_LM)
SUMMARY = "sequnece_summary"  # as the authors spelt it

UNUSED_HEADS = heads.unused(
    {
        "lm_loss/*": "the language model's head",
        f"{SUMMARY}/*": "the summary of a text",
        "*/logit/*": "a classifier",
        "logits/dense/*": "RACE's head",
        **dict.fromkeys(("start_logits/*", "end_logits/*", "answer_class/*"), "SQuAD's head"),
    }
)
_REFUSED = {
    "start_logits/*": (
        "question-answering",
        "run_squad.py's head finds an answer's end from its start, and "
        "AutoModelForQuestionAnswering would put a random layer in its place",
    ),
    "logits/dense/*": (
        "multiple-choice",
        "hubport does not convert run_race.py's multiple-choice head",
    ),
    f"{SUMMARY}/summary_bias": (
        "text-classification",
        "the classifier was trained with --summary_type=attn, which transformers lacks",
    ),
}
_SPECIAL_IDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 5}
_SUMMARISES = re.compile(rf"(?!.*gradients).*{SUMMARY}/(strided_slice|Mean)")
_PROBLEM_TYPES = {"sigmoid": "multi_label_classification", "squared error": "regression"}


def choose_head(checkpoint: Tf1Checkpoint, draft: Draft) -> heads.Head:
    for pattern, (task, cause) in _REFUSED.items():
        if checkpoint.has(pattern) and draft.recipe.task in (None, task):
            raise SourceError(cause, hint=heads.ENCODER_ALONE)
    offered = [_classifier(checkpoint, draft, scope) for scope in _scopes(checkpoint, draft)]
    if checkpoint.has("lm_loss/*"):
        offered.append(_language_model(checkpoint, draft))
    return heads.choose(draft, offered)


def _scopes(checkpoint: Tf1Checkpoint, draft: Draft) -> list[str]:
    """The classifiers' scopes, such as `regression_sts-b`, or the one that `--part` names."""
    scopes = [name.removesuffix("/logit/kernel") for name in checkpoint.matching("*/logit/kernel")]
    if checkpoint.part in scopes:
        return [checkpoint.part]
    if len(scopes) > 1 and draft.recipe.task in (None, heads.CLASSIFIER.task):
        raise SourceError(
            "the checkpoint holds several classifiers",
            hint=f"choose with --part: {', '.join(scopes)}",
        )
    require_one_part(checkpoint)
    return scopes


def _language_model(checkpoint: Tf1Checkpoint, draft: Draft) -> heads.Head:
    is_tied = not checkpoint.has("lm_loss/weight")

    def record() -> None:
        draft.settings.record("shape", tie_word_embeddings=is_tied)
        # transformers 5 caps its default length at the number of positions, which is -1 here.
        draft.files["generation_config.json"] = json_bytes({"max_length": 20, **_SPECIAL_IDS})
        draft.warnings += [
            "XLNet predicts only the tokens that perm_mask hides and target_mapping points at, and "
            "labels= is not shifted. The usual recipe for a causal model trains it to copy its "
            "input: use DataCollatorForPermutationLanguageModeling.",
            "generate ignores attention_mask and fails on token_type_ids. Give it one prompt at a "
            "time, encoded with add_special_tokens=False and return_token_type_ids=False.",
        ]

    names = ["bias"] if is_tied else ["bias", "weight"]
    return heads.Head(LANGUAGE_MODEL, [move(f"lm_loss/{n}", f"lm_loss.{n}") for n in names], record)


def _classifier(checkpoint: Tf1Checkpoint, draft: Draft, scope: str) -> heads.Head:
    (outputs,) = checkpoint.shape(f"{scope}/logit/bias", rank=1)
    projects = checkpoint.has(f"{SUMMARY}/summary/*")

    def record() -> None:
        activation = "tanh" if projects else "linear"  # transformers 5 rejects null
        draft.settings.record("shape", summary_use_proj=projects)
        draft.settings.record("architecture", summary_activation=activation)
        _record_summary_type(checkpoint.graph.graph, draft)
        _record_problem_type(checkpoint, draft, scope, outputs)
        record_labels(draft, outputs)

    summary = dense(f"{SUMMARY}/summary", "sequence_summary.summary") if projects else []
    rules = [summary, dense(f"{scope}/logit", "logits_proj")]
    return heads.Head(heads.CLASSIFIER, rules, record, outputs, scope)


def _record_summary_type(graph: Graph, draft: Draft) -> None:
    seen = _summary_type(graph)
    draft.settings.record("graph" if seen else "assumed", summary_type=seen or "last")
    kind = draft.settings["summary_type"]
    doubt = f"which positions the classifier reads (summary_type={kind})"
    draft.hint("summary_type", kind, doubt, is_needed=seen is None)
    if kind in ("first", "mean"):
        draft.warnings.append(
            f"With summary_type={kind} the classifier reads the padding, so its logits depend on "
            "that. To get the original's, pad on the left to the max_seq_length of its training, "
            "with the id 0 and the token type 4. The tokenizer pads with other values."
        )
    elif kind != "last":
        draft.refusals.add(
            f"summary_type is {kind!r}, which is none of last, first, mean",
            hint="--set summary_type=NAME",
        )


def _summary_type(graph: Graph) -> str | None:
    for node in graph.nodes.values():
        if _SUMMARISES.fullmatch(node.name):
            if node.op == "Mean":
                return "mean"
            if (start := graph.producer(node.inputs[1])) and start.value is not None:
                return "last" if start.value.any() else "first"
    return None


def _record_problem_type(checkpoint: Tf1Checkpoint, draft: Draft, scope: str, outputs: int) -> None:
    outcome = checkpoint.graph.outcome(f"{scope}/logit/bias")
    usual = "regression" if outputs == 1 else "single_label_classification"
    seen = _PROBLEM_TYPES.get(outcome or "")
    draft.settings.record("graph" if outcome else "assumed", problem_type=seen or usual)
    problem = draft.settings["problem_type"]
    doubt = f"which loss the head was trained with (problem_type={problem})"
    draft.hint("problem_type", problem, doubt, is_needed=outcome is None)
