"""ConvBERT: ELECTRA with half of each layer's heads given to a dynamic convolution."""

from hubport.errors import SourceError
from hubport.mapping.operations import permute, reshape
from hubport.mapping.rules import Rules, move
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.tensorflow.tf1 import heads, layers
from hubport.origins.tensorflow.tf1.checkpoint import Checkpoint
from hubport.origins.tensorflow.tf1.config import Config
from hubport.origins.tensorflow.tf1.electra_tasks import fine_tuned
from hubport.origins.tensorflow.tf1.layers import INNER, WIDTH, dense, scoped
from hubport.origins.tensorflow.tf1.model import ModelClasses, assemble
from hubport.origins.tensorflow.tf1.towers import DISCRIMINATOR_HEAD, Tower

NAME = "ConvBERT"
LAYOUT = ModelClasses(NAME, "convbert", "ConvBert", "convbert")

HEAD_RATIO = 2
TAPS, GROUPS = "conv_kernel_size", "num_groups"


def recognises(checkpoint: Checkpoint) -> bool:
    return checkpoint.has("*/attention/self/conv_attn_*")


def plan(checkpoint: Checkpoint, draft: Draft) -> Conversion:
    tower = Tower.chosen(checkpoint)
    config = tower.read_config(draft)
    grouped = f"{tower.first_layer}/intermediate/g_dense/kernel"
    is_grouped = checkpoint.has(grouped)
    tower.record_sizes(config, feed_forward="g_dense" if is_grouped else "dense")
    config.from_shapes(num_groups=checkpoint.shape(grouped, rank=3)[0] if is_grouped else 1)
    layer = [
        _attention(tower, config),
        layers.AROUND_ATTENTION,
        _grouped_feed_forward(config) if is_grouped else layers.FEED_FORWARD,
    ]
    encoder = tower.encoder(config, layer)

    offered, inexpressible = fine_tuned(tower, config)
    if not tower.is_generator and checkpoint.has(glob := f"{DISCRIMINATOR_HEAD}/*"):
        what = "ConvBERT's replaced-token detection"
        inexpressible = [inexpressible, heads.without_class(draft, what, glob)]
    head = heads.choose(draft, offered + tower.masked_lm(config))
    leftovers = [inexpressible, tower.leftovers(head)]
    return assemble(checkpoint, config, LAYOUT, encoder, head, leftovers)


def _attention(tower: Tower, config: Config) -> Rules:
    """Record the attention's sizes, which its shapes show in full, and return its rules."""
    checkpoint, scope = tower.checkpoint, f"{tower.first_layer}/attention/self"
    taps, _, _ = checkpoint.shape(f"{scope}/conv_attn_key/depthwise_kernel", rank=3)
    half, all_taps = checkpoint.shape(f"{scope}/conv_attn_kernel/kernel", rank=2)
    if half * HEAD_RATIO != config[WIDTH] or all_taps % taps:
        raise SourceError(
            f"attention takes {half} of {config[WIDTH]} dimensions, "
            f"and in transformers always half (head_ratio {HEAD_RATIO})"
        )
    config.from_shapes(
        conv_kernel_size=taps,
        head_ratio=HEAD_RATIO,
        num_attention_heads=all_taps // taps * HEAD_RATIO,
    )
    span_keys = [
        move("depthwise_kernel", "depthwise.weight", permute(1, 2, 0), shape=(WIDTH, 1, TAPS)),
        move("pointwise_kernel", "pointwise.weight", permute(2, 1, 0), shape=(half, WIDTH, 1)),
        move("bias", "bias", reshape(-1, 1), shape=(half, 1)),
    ]
    return [
        layers.projections("attention/self", "attention.self", half),
        scoped(
            "attention/self",
            "attention.self",
            scoped("conv_attn_key", "key_conv_attn_layer", span_keys),
            dense("conv_attn_kernel", "conv_kernel_layer", half, all_taps),
            dense("conv_attn_point", "conv_out_layer", WIDTH, half),
        ),
    ]


def _grouped_feed_forward(config: Config) -> Rules:
    """transformers keeps a grouped kernel as the original does, so it is not transposed."""

    def grouped(scope: str, inputs: str, outputs: str) -> Rules:
        shape = (GROUPS, config[inputs] // config[GROUPS], config[outputs] // config[GROUPS])
        return scoped(
            f"{scope}/g_dense",
            f"{scope}.dense",
            move("kernel", "weight", shape=shape),
            move("bias", "bias", shape=(outputs,)),
        )

    return [grouped("intermediate", WIDTH, INNER), grouped("output", INNER, WIDTH)]
