"""ConvBERT: ELECTRA with half of each layer's heads given to a dynamic convolution."""

from hubport.families.tf1.electra.tasks import fine_tuned
from hubport.families.tf1.electra.towers import DISCRIMINATOR_HEAD, Tower
from hubport.sdk import Conversion, Draft, SourceError
from hubport.sdk.architectures import bert
from hubport.sdk.rules import move, permute, reshape
from hubport.sdk.tf1 import Tf1Checkpoint, heads, layers
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.layers import dense, scoped
from hubport.sdk.tf1.model import Tf1Model, assemble

MODEL = Tf1Model("ConvBERT", bert.CONVBERT, f"{__name__}.reference")

HEAD_RATIO = 2
ATTENTION = scoped(
    "attention/self",
    "",
    layers.PROJECTIONS,
    move("conv_attn_key/depthwise_kernel", "span_key.depthwise", permute(1, 2, 0)),
    move("conv_attn_key/pointwise_kernel", "span_key.pointwise", permute(2, 1, 0)),
    move("conv_attn_key/bias", "span_key.bias", reshape(-1, 1)),
    dense("conv_attn_kernel", "span_kernel"),
    dense("conv_attn_point", "span_value"),
)
# transformers keeps a grouped kernel as the original does, so it is not transposed.
GROUPED_FEED_FORWARD = [
    scoped(f"{scope}/g_dense", role, move("kernel", "weight"), move("bias", "bias"))
    for scope, role in (("intermediate", "up"), ("output", "down"))
]


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    return checkpoint.has("*/attention/self/conv_attn_*")


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    tower = Tower.chosen(checkpoint)
    config = tower.read_config(draft)
    grouped = f"{tower.first_layer}/intermediate/g_dense/kernel"
    is_grouped = checkpoint.has(grouped)
    tower.record_sizes(config, feed_forward="g_dense" if is_grouped else "dense")
    config.from_shapes(num_groups=checkpoint.shape(grouped, rank=3)[0] if is_grouped else 1)
    _record_attention(tower, config)
    feed_forward = GROUPED_FEED_FORWARD if is_grouped else layers.FEED_FORWARD
    encoder = tower.encoder(config, [ATTENTION, layers.AROUND_ATTENTION, feed_forward])

    offered, inexpressible = fine_tuned(tower, config)
    if not tower.is_generator and checkpoint.has(glob := f"{DISCRIMINATOR_HEAD}/*"):
        what = "ConvBERT's replaced-token detection"
        inexpressible = [inexpressible, heads.without_class(draft, what, glob)]
    head = heads.choose(draft, offered + tower.masked_lm(config))
    leftovers = [inexpressible, tower.leftovers(head)]
    return assemble(checkpoint, config, MODEL, encoder, head, leftovers)


def _record_attention(tower: Tower, config: Config) -> None:
    """The shapes show all of the attention's sizes, even the number of heads."""
    checkpoint, scope = tower.checkpoint, f"{tower.first_layer}/attention/self"
    taps, _, _ = checkpoint.shape(f"{scope}/conv_attn_key/depthwise_kernel", rank=3)
    half, all_taps = checkpoint.shape(f"{scope}/conv_attn_kernel/kernel", rank=2)
    if half * HEAD_RATIO != config[bert.WIDTH] or all_taps % taps:
        raise SourceError(
            f"attention takes {half} of {config[bert.WIDTH]} dimensions, "
            f"and in transformers always half (head_ratio {HEAD_RATIO})"
        )
    config.from_shapes(
        conv_kernel_size=taps,
        head_ratio=HEAD_RATIO,
        num_attention_heads=all_taps // taps * HEAD_RATIO,
    )


FAMILY = MODEL.family("convbert", _matches, _plan, refines=("bert", "electra"))
