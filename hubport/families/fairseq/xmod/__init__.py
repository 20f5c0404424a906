"""X-MOD: XLM-R with an adapter for each language in every layer."""

from dataclasses import replace

from hubport.sdk import FAIRSEQ, Conversion, Draft, Family, SourceError
from hubport.sdk.architectures import Config, bert
from hubport.sdk.fairseq import FairseqCheckpoint, layers
from hubport.sdk.fairseq.pretokenizer import MOSES_SWITCHES
from hubport.sdk.fairseq.sentence_encoder import ENCODER, LAYER, SentenceEncoder
from hubport.sdk.rules import Rules, linear, module, norm, repeat, under

ADAPTERS = f"{ENCODER}.layers.0.adapter_modules"
USUAL_LANGUAGE = "en_XX"
"""fairseq takes it for a text whose language it is not told."""
SWITCHES = {
    "pre_norm": ("encoder_normalize_before", False),
    "adapter_layer_norm": ("adapter_layer_norm", False),
    "adapter_reuse_layer_norm": ("adapter_reuse_layer_norm", True),
    "ln_before_adapter": ("ln_before_adapter", True),
}


def _plan(checkpoint: FairseqCheckpoint, draft: Draft) -> Conversion:
    encoder, settings = SentenceEncoder(checkpoint, draft), draft.settings
    encoder.hint_text_framing()
    task = encoder.choose_task(what="an X-MOD checkpoint")
    encoder.record_settings()
    layers.record_options(draft, checkpoint.model, SWITCHES)
    languages = _record_languages(checkpoint, draft)
    narrow, width = checkpoint.shape(f"{ADAPTERS}.{languages[0]}.fc1.weight", rank=2)
    factor = layers.count_option(checkpoint.model, "bottleneck", max(1, width // narrow))
    settings.record("shape", adapter_reduction_factor=factor)

    own = [f"adapter_modules.{name}.{part}" for name in languages for part in ("fc1", "fc2")]
    own += ["adapter_layer_norm"] if settings["adapter_layer_norm"] else []
    vocabulary = encoder.plan_vocabulary()
    body = encoder.rules(
        vocabulary,
        embedding_norm=True,
        final_norm=settings["pre_norm"],
        layer=[LAYER, [module(name, name) for name in own]],
    )
    return encoder.finish("X-MOD", XMOD, task, vocabulary, body, f"{__name__}.reference")


def _record_languages(checkpoint: FairseqCheckpoint, draft: Draft) -> list[str]:
    """Their order is that of `lang_ids`."""
    held = checkpoint.children(ADAPTERS)
    languages = checkpoint.model.get("languages", held)
    if not isinstance(languages, list) or sorted(languages, key=str) != sorted(held):
        raise SourceError(f"the checkpoint's languages are not those of its {len(held)} adapters")
    draft.settings.record("shape", languages=languages)
    if USUAL_LANGUAGE in languages:
        draft.settings.record("architecture", default_language=USUAL_LANGUAGE)
    else:
        draft.settings.record("assumed", default_language=languages[0])
    if (default := draft.settings["default_language"]) not in languages:
        raise SourceError(
            f"the model has no adapters for {default}",
            hint=f"--set default_language takes {', '.join(languages)}",
        )
    doubt = f"that {default} is the language to assume (default_language)"
    draft.hint("default_language", default, doubt, is_needed=default != USUAL_LANGUAGE)
    draft.warnings.append(
        f"Every text goes through the adapters of {default}, whatever its language, until you call "
        "model.set_default_language with another of config.languages, or pass lang_ids."
    )
    return languages


def _body(config: Config) -> Rules:
    narrow = config[bert.WIDTH] // config["adapter_reduction_factor"]
    adapter = (
        linear("fc1", "dense1", bert.WIDTH, narrow),
        linear("fc2", "dense2", narrow, bert.WIDTH),
    )
    scopes = [f"adapter_modules.{name}" for name in config["languages"]]
    own = [under(scope, scope, adapter) for scope in scopes]
    if config["adapter_layer_norm"]:
        own.append(norm("adapter_layer_norm", "adapter_layer_norm", bert.WIDTH))
    yield bert.ROBERTA.body(config)
    yield repeat(config["num_hidden_layers"], "layer.{n}", "encoder.layer.{n}.output", own)
    if config["pre_norm"]:
        yield norm("final_norm", "encoder.LayerNorm", bert.WIDTH)


XMOD = replace(bert.ROBERTA, model_type="xmod", class_prefix="Xmod", body=_body)
FAMILY = Family(
    name="xmod",
    reads=FairseqCheckpoint,
    matches=lambda checkpoint: checkpoint.has(f"{ADAPTERS}.*.fc1.weight"),
    plan=_plan,
    refines=("roberta",),
    switches=MOSES_SWITCHES,
    takes="X-MOD",
    becomes="Xmod",
    reference=FAIRSEQ.description,
    page="fairseq.md#x-mod",
)
