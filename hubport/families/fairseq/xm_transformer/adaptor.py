"""What lies between the encoder and the decoder. transformers counts it as part of the encoder."""

from hubport.sdk import Draft
from hubport.sdk.architectures import Config, wav2vec2
from hubport.sdk.fairseq import FairseqCheckpoint, layers
from hubport.sdk.rules import Rules, linear, module, move, norm, repeat

CONVOLUTIONS, PROJECTION, NORM = "adaptor.layers", "w2v_encoder.proj", "adaptor.layernorm"
OUTPUTS, TAPS = "output_hidden_size", 3


def plan_adaptor(encoder: FairseqCheckpoint, draft: Draft, outputs: int) -> Rules:
    """`outputs` is the decoder's width."""
    options, count = encoder.model, len(encoder.children(CONVOLUTIONS))
    is_projected = outputs != draft.settings[wav2vec2.WIDTH]
    draft.refusals.add_inexpressible(
        "transformers",
        (options.get("adaptor_proj"), "the feed-forward blocks of adaptor_proj"),
        (
            count and options.get("adaptor_kernel_size", TAPS) != TAPS,
            "another adaptor_kernel_size than 3",
        ),
        (
            not is_projected == encoder.has(f"{PROJECTION}.*") == encoder.has(f"{NORM}.*"),
            "this adaptor: between unequal widths it needs encoder_proj and adaptor_layernorm, "
            "and between equal ones no adaptor_layernorm",
        ),
    )
    draft.settings.record(
        "shape",
        add_adapter=True,
        num_adapter_layers=count,
        adapter_kernel_size=TAPS,
        **{OUTPUTS: outputs},
    )
    layers.record_options(draft, options, {"adapter_stride": ("adaptor_stride", 2)})
    yield [module(f"{CONVOLUTIONS}.{n}", f"adaptor.{n}") for n in range(count)]
    if is_projected:
        yield [module(PROJECTION, "projection"), module(NORM, "projection_norm")]


def adaptor_roles(config: Config) -> Rules:
    doubled = 2 * config[OUTPUTS]  # a gate takes half
    convolution = [
        move("weight", "weight", shape=(doubled, OUTPUTS, TAPS)),
        move("bias", "bias", shape=(doubled,)),
    ]
    yield repeat(
        config["num_adapter_layers"], "adaptor.{n}", "adapter.layers.{n}.conv", convolution
    )
    if config[OUTPUTS] != config[wav2vec2.WIDTH]:
        yield linear("projection", "adapter.proj", wav2vec2.WIDTH, OUTPUTS)
        yield norm("projection_norm", "adapter.proj_layer_norm", OUTPUTS)
