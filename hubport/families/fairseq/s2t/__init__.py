"""S2T: a transformer that reads filter banks, through convolutions that shorten them."""

from dataclasses import replace

from hubport.sdk import TORCHAUDIO, Conversion, Draft, Family, json_bytes
from hubport.sdk.architectures import SEQ2SEQ, Config, bart
from hubport.sdk.fairseq import FairseqCheckpoint, layers, stack
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.speech_to_text import SpeechToText
from hubport.sdk.fairseq.stack import Stack
from hubport.sdk.rules import Rules, drop, duplicate, module, move, repeat, under

CONVOLUTIONS, LAYERS = "encoder.subsample.conv_layers", "encoder.transformer_layers"
OUTPUT = "decoder.output_projection.weight"
RATE, NORMALISATION = 16000, "utterance_cmvn"
USUAL = {"transforms": {"*": [NORMALISATION]}}
_LAYER = [
    module(name, name)
    for name in (
        *(f"self_attn.{projection}" for projection in bart.PROJECTIONS),
        *("self_attn_layer_norm", "fc1", "fc2", "final_layer_norm"),
    )
]


def _matches(checkpoint: FairseqCheckpoint) -> bool:
    return checkpoint.has(f"{CONVOLUTIONS}.*") and checkpoint.has(f"{LAYERS}.*")


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    meaning = "each recording's filter banks are normalised by their own mean and variance"
    model = SpeechToText.of(checkpoint, draft, USUAL, meaning)
    decoder, settings = model.decoder, draft.settings
    _record_convolutions(checkpoint, draft)
    _plan_filter_banks(model, draft)
    _refuse_other_layouts(checkpoint, decoder, draft)
    _record_stacks(checkpoint, decoder, draft)
    vocabulary, is_tied = model.plan_text(), stack.ties_output(checkpoint)
    settings.record("shape", vocab_size=vocabulary.size)
    settings.record("checkpoint", tie_word_embeddings=is_tied)
    settings.record("architecture", **S2T.class_settings(SEQ2SEQ))
    untied = move(OUTPUT, "untied.weight", vocabulary.grow_embedding)
    rules: Rules = [
        [module(f"{CONVOLUTIONS}.{n}", f"conv.{n}") for n in range(settings["num_conv_layers"])],
        repeat(
            settings["encoder_layers"],
            LAYERS + ".{n}",
            "encoder.layers.{n}",
            [_LAYER, layers.FAST_PATH_COPIES],
        ),
        [module(f"{side}.layer_norm", f"{side}.layer_norm") for side in ("encoder", "decoder")],
        move(decoder.embedding, "embed_tokens.weight", vocabulary.grow_embedding),
        decoder.layer_rules("decoder."),
        duplicate(OUTPUT, of=decoder.embedding) if is_tied else untied,
        drop("encoder.ctc_proj.*", because="the head of training's second loss"),
    ]
    reference = TORCHAUDIO, f"{__name__}.reference"
    return model.finish("S2T", vocabulary, rules, S2T.roles(settings, SEQ2SEQ), reference)


def _refuse_other_layouts(checkpoint: FairseqCheckpoint, decoder: Stack, draft: Draft) -> None:
    draft.refusals.add_inexpressible(
        "transformers' Speech2Text",
        (not Stack(checkpoint, "encoder").is_pre_norm, "a post-norm encoder"),
        (not decoder.is_pre_norm, "a post-norm decoder"),
        (decoder.positions != "sinusoidal", "a decoder without sinusoidal positions"),
        (decoder.has("layernorm_embedding"), "layernorm_embedding"),
    )
    draft.refusals.raise_if_any()


def _record_convolutions(checkpoint: FairseqCheckpoint, draft: Draft) -> None:
    count = len(checkpoint.children(CONVOLUTIONS))
    shapes = [checkpoint.shape(f"{CONVOLUTIONS}.{n}.weight", rank=3) for n in range(count)]
    draft.settings.record(
        "shape",
        num_conv_layers=count,
        conv_kernel_sizes=[taps for _, _, taps in shapes],
        conv_channels=shapes[0][0],
        input_feat_per_channel=shapes[0][1],
        input_channels=1,
    )


def _record_stacks(checkpoint: FairseqCheckpoint, decoder: Stack, draft: Draft) -> None:
    options, settings = checkpoint.model, draft.settings
    inner, width = checkpoint.shape(f"{LAYERS}.0.fc1.weight", rank=2)
    settings.record(
        "shape",
        d_model=width,
        encoder_ffn_dim=inner,
        encoder_layers=len(checkpoint.children(LAYERS)),
        decoder_ffn_dim=decoder.inner_width,
        decoder_layers=decoder.depth,
    )
    for side in ("encoder", "decoder"):
        layers.check_layer_count(checkpoint, draft, side, settings[f"{side}_layers"])
        key = f"{side}_attention_heads"
        layers.record_heads(draft, options, key, key, bart.WIDTH)
    layers.record_options(draft, options, {"max_source_positions": ("max_source_positions", 6000)})
    settings.record("checkpoint", max_target_positions=decoder.max_length)
    scales = not options.get("no_scale_embedding")
    settings.record(layers.origin_of(options, "no_scale_embedding"), scale_embedding=scales)
    layers.record_activation(draft, options, "activation_function", default="relu")
    stack.record_dropouts(checkpoint, draft, decoder_layerdrop="decoder_layerdrop")


def _plan_filter_banks(model: SpeechToText, draft: Draft) -> None:
    by_split = model.table("transforms")
    transforms = by_split.get("_eval")
    transforms = by_split.get("*") or [] if transforms is None else transforms
    bins = draft.settings["input_feat_per_channel"]
    draft.refusals.add_inexpressible(
        "transformers' feature extractor",
        (transforms not in ([], [NORMALISATION]), f"the transforms {transforms}"),
        (model.data.get("use_audio_input"), "use_audio_input"),
        (model.data.get("input_channels", 1) != 1, "several input_channels"),
        (model.data.get("input_feat_per_channel", bins) != bins, "features of another size"),
        (model.data.get("sample_rate", RATE) != RATE, f"a sample_rate other than {RATE}"),
    )
    switches = model.table(NORMALISATION)
    config = {
        "feature_extractor_type": "Speech2TextFeatureExtractor",
        "feature_size": bins,
        "num_mel_bins": bins,
        "sampling_rate": RATE,
        "do_ceptral_normalize": bool(transforms),
    }
    if transforms:
        config |= {
            f"normalize_{s}": bool(switches.get(f"norm_{s}", True)) for s in ("means", "vars")
        }
    draft.files["preprocessor_config.json"] = json_bytes(config)


def _body(config: Config) -> Rules:
    count, channels = config["num_conv_layers"], config["conv_channels"]
    for n, taps in enumerate(config["conv_kernel_sizes"]):
        inputs = channels // 2 if n else config["input_feat_per_channel"]
        outputs = channels if n < count - 1 else 2 * config[bart.WIDTH]
        kernel = move("weight", "weight", shape=(outputs, inputs, taps))
        bias = move("bias", "bias", shape=(outputs,))
        yield under(f"conv.{n}", f"encoder.conv.conv_layers.{n}", [kernel, bias])
    for side in ("encoder", "decoder"):  # they are M2M-100's
        yield under(side, side, bart.M2M100.stack(config, side))
    shape = ("vocab_size", bart.WIDTH)
    yield move("embed_tokens.weight", "decoder.embed_tokens.weight", shape=shape)


S2T = replace(
    bart.M2M100.architecture, model_type="speech_to_text", class_prefix="Speech2Text", body=_body
)
FAMILY = Family(
    name="s2t",
    reads=FairseqCheckpoint,
    matches=_matches,
    plan=_plan,
    switches=MOSES_SWITCHES,
    takes="s2t_transformer",
    becomes="Speech2Text",
    reference="fairseq 0.12.2 and its generator, on torchaudio's filter banks",
    page="speech-to-text.md",
)
