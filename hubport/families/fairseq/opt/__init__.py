"""OPT, from the restored.pt into which metaseq joins its shards. metaseq is a fork of fairseq."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from hubport.families.fairseq import language_model
from hubport.sdk import FAIRSEQ, Conversion, Draft, Family, SourceError, Tensor
from hubport.sdk.fairseq import FairseqCheckpoint
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.rules import split

from .tokenizer import FRAMING, plan_tokenizer

FUSED = "decoder.layers.*.self_attn.qkv_proj.*"
HEADS = {768: 12, 1024: 16, 2048: 32, 2560: 32, 4096: 32, 5120: 40, 7168: 56, 9216: 72, 12288: 96}
"""Those of the released models, by their width."""
AS_RELEASED = {"activation_fn": "relu", "no_scale_embedding": True, "decoder_learned_pos": True}


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    is_metaseqs = checkpoint.task.get("_name") == "streaming_language_modeling"
    is_decoder = checkpoint.children("decoder") and not checkpoint.children("encoder")
    return bool(is_decoder) and (is_metaseqs or checkpoint.has(FUSED) or not checkpoint.model)


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    checkpoint = replace(checkpoint, tensors=dict(_unfused(checkpoint.tensors)))
    checkpoint = checkpoint if checkpoint.model else _as_released(checkpoint, draft)
    if (activation := checkpoint.model.get("activation_fn", "relu")) != "relu":
        draft.refusals.add(f"OPT has relu, and metaseq's {activation} differs between its versions")
    language_model.check_options(checkpoint, draft)
    decoder = Stack(checkpoint, "decoder")
    vocabulary = plan_tokenizer(decoder, draft)
    return language_model.plan_decoder(decoder, draft, vocabulary, FRAMING, "OPT", __name__)


def _unfused(tensors: Mapping[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """Despite its name, `qkv_proj` holds the keys, the values and then the queries."""
    for name, tensor in tensors.items():
        if ".qkv_proj." in name:
            names = (name.replace("qkv_proj", f"{part}_proj") for part in "kvq")
            yield from zip(names, split(tensor, 3), strict=True)
        else:
            yield name, tensor


def _as_released(checkpoint: FairseqCheckpoint, draft: Draft) -> FairseqCheckpoint:
    """The options of a bare state dict. Only OPT-350M is post-norm, and it has no closing norm."""
    decoder, settings = Stack(checkpoint, "decoder"), draft.settings
    if decoder.positions != "learned":
        raise SourceError(
            "this is a bare state dict of a decoder, and no OPT: it has no table of positions",
            hint="convert the checkpoint that fairseq saved, which has its options",
        )
    if heads := HEADS.get(decoder.width):
        settings.record("assumed", num_attention_heads=heads)
    options = AS_RELEASED | {
        "share_decoder_input_output_embed": language_model.OUTPUT not in checkpoint.tensors,
        "decoder_normalize_before": settings.get("do_layer_norm_before", decoder.has("layer_norm")),
    }
    doubt = (
        "that it computes as the released OPTs do, since the file has no options: with ReLU, "
        f"unscaled embeddings and do_layer_norm_before={options['decoder_normalize_before']}"
    )
    draft.hint("options", options, doubt)
    return replace(checkpoint, sections={"model": options})


FAMILY = Family(
    name="opt",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    refines=("language_model",),
    takes="metaseq's restored.pt",
    becomes="OPT",
    reference=f"{FAIRSEQ.description}, of which metaseq is a fork",
    page="fairseq-generative.md#opt",
)
