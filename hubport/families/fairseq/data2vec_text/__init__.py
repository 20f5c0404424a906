"""data2vec text: RoBERTa's encoder, trained to predict its teacher's states and so no words."""

from dataclasses import replace

from hubport.sdk import FAIRSEQ, Conversion, Draft, Family, SourceError
from hubport.sdk.architectures import bert
from hubport.sdk.fairseq import FairseqCheckpoint, heads
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.sentence_encoder import SentenceEncoder
from hubport.sdk.rules import drop

NAME, FEATURES = "data2vec_text", "feature-extraction"
DATA2VEC = replace(
    bert.ROBERTA, model_type="data2vec-text", class_prefix="Data2VecText", scope=NAME
)
PRETRAINING = [
    # Older checkpoints call the regression head lm_head, and the teacher target_model.
    *(
        drop(f"encoder.{name}.*", because="regression head")
        for name in ("regression_head", "lm_head")
    ),
    *(drop(f"encoder.{name}.*", because="the teacher") for name in ("_ema", "target_model")),
]


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    checkpoint = _with_flat_options(checkpoint)
    if checkpoint.model.get("encoder_normalize_before"):
        draft.refusals.add("normalize_before is on, and transformers' data2vec is post-norm")
    encoder = SentenceEncoder(checkpoint, draft)
    encoder.hint_text_framing()
    tasks = (FEATURES, heads.TASK)
    task = heads.choose_task(checkpoint, draft, tasks, FEATURES, what="a data2vec checkpoint")
    encoder.record_settings()
    vocabulary = encoder.plan_vocabulary()
    body = [encoder.rules(vocabulary, embedding_norm=True, final_norm=False), PRETRAINING]
    return encoder.finish(
        "data2vec text", DATA2VEC, task, vocabulary, body, f"{__name__}.reference"
    )


def _with_flat_options(checkpoint: FairseqCheckpoint) -> FairseqCheckpoint:
    """Its options are those of fairseq's transformer, whose defaults are not RoBERTa's."""
    match checkpoint.model.get("transformer"):
        case {"encoder": dict(encoder), **general}:
            stated = {str(key): value for key, value in general.items()}
            stated |= {f"encoder_{key}": value for key, value in encoder.items()}
            stated["max_positions"] = general.get("max_source_positions")
        case _:
            raise SourceError("the checkpoint's options lack `transformer`, which describes it")
    defaults = {"_name": NAME, "activation_fn": "relu", "no_scale_embedding": False}
    model = defaults | {key: value for key, value in stated.items() if value is not None}
    return replace(checkpoint, sections={**checkpoint.sections, "model": model})


FAMILY = Family(
    name=NAME,
    reads=FairseqCheckpoint,
    matches=lambda checkpoint: checkpoint.architecture == NAME,
    plan=_plan,
    refines=("roberta",),
    switches=MOSES_SWITCHES,
    takes="data2vec text",
    becomes="Data2VecText",
    reference=FAIRSEQ.description,
    page="fairseq.md#data2vec-text",
)
