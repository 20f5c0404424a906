"""RoBERTa and XLM-R: masked language model, classifier or bare encoder, post-norm or pre-norm."""

from hubport.sdk import FAIRSEQ, Conversion, Draft, Family, SourceError
from hubport.sdk.architectures import Architecture, bert
from hubport.sdk.fairseq import FairseqCheckpoint, layers, layouts
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.sentence_encoder import EMBEDDING, ENCODER, LM_HEAD, SentenceEncoder
from hubport.sdk.fairseq.vocabulary import Vocabulary

ARCHITECTURES = ("roberta", "roberta_base", "roberta_large", "roberta_prenorm", "xlm")
LAYOUT = {
    **layouts.stack(ENCODER),
    "lm.dense": layouts.module(f"{LM_HEAD}.dense"),
    "lm.norm": layouts.module(f"{LM_HEAD}.layer_norm"),
    "lm.output": [f"{LM_HEAD}.weight"],
    "lm.bias": [f"{LM_HEAD}.bias"],
}


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return checkpoint.architecture in ARCHITECTURES or EMBEDDING in checkpoint.tensors


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    _refuse_legacy(checkpoint, draft)
    layers.note_unknown_architecture(
        checkpoint, draft, ARCHITECTURES, read_as="RoBERTa", base="roberta"
    )
    encoder = SentenceEncoder(checkpoint, draft)
    encoder.hint_text_framing()
    task = encoder.choose_task(what="a RoBERTa checkpoint")
    encoder.record_settings()
    vocabulary = encoder.plan_vocabulary()
    architecture = _architecture(checkpoint, draft, vocabulary)
    body = encoder.rules(
        vocabulary,
        embedding_norm=architecture is not bert.XLM_R_XL,
        final_norm=architecture in (bert.XLM_R_XL, bert.ROBERTA_PRE_NORM),
    )
    origin = "XLM-R" if _uses_sentencepiece(vocabulary) else "RoBERTa"
    return encoder.finish(origin, architecture, task, vocabulary, body, f"{__name__}.reference")


def _refuse_legacy(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    """fairseq's BERT and XLM have an encoder of the same name, and are other models."""
    if checkpoint.has("encoder.lm_head_transform_weight.*"):
        raise SourceError(
            f"hubport cannot convert {checkpoint.architecture!r}, the BERT or XLM of fairseq's "
            "legacy_masked_lm and cross_lingual_lm tasks",
            hint="of fairseq's masked language models, it converts RoBERTa and XLM-R",
        )
    if checkpoint.task.get("_name") == "legacy_masked_lm" and draft.recipe.wants_tokenizer:
        raise SourceError(
            "hubport cannot convert the tokenizer of legacy_masked_lm, "
            "which has <cls> and <sep> where RoBERTa has <s> and </s>",
            hint="--tokenizer none converts the weights alone",
        )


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


FAMILY = Family(
    name="roberta",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    switches=MOSES_SWITCHES,
    layout=LAYOUT,
    takes="RoBERTa and XLM-R, also pre-norm",
    becomes="Roberta, XLMRoberta, XLMRobertaXL or RobertaPreLayerNorm",
    reference=FAIRSEQ.description,
    page="fairseq.md",
)
