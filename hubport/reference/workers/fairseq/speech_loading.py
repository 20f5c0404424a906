"""Having fairseq build a speech model from a config that can neither run code nor name a file."""

from __future__ import annotations

import argparse
import dataclasses
import re
from typing import Any, Dict

from .. import disclosures
from ..serve import RefusedError
from ..torch_loading import plain
from ..wire import SpeechRequest
from . import setup
from .strings import literal, without_lookups
from .symbols import load_dictionary
from .weights import load_chosen

Options = Dict[str, Any]

PRETRAINED_AS = {"wav2vec_ctc": "wav2vec2", "hubert_ctc": "hubert"}
TASKS = {
    "wav2vec2": "audio_pretraining",
    "data2vec_audio": "audio_pretraining",
    "hubert": "hubert_pretraining",
}
_SET_BY_FINE_TUNING = ("layer_type", "adp_num", "adp_dim", "adp_act_fn", "adp_trf_idx")
# Every other string is a path, a program or of use only in training, and keeps its default.
_NAMED_CHOICES = (
    *("activation_fn", "extractor_mode", "blank_mode"),
    *("layer_type", "attn_type", "pos_enc_type"),
)
_PRETRAINING = re.compile(r"(^|\.)(quantizer|project_q|final_proj|target_glu|label_embs_concat)\b")


class SavedModel:
    """A pretrained or fine-tuned wav2vec 2.0, or a relative. A family overrides what differs."""

    def __init__(self, request: SpeechRequest) -> None:
        self._request = request
        self.state = load_chosen(request)
        self.weights = self.state["model"]
        config = plain(self.state.get("args") or self.state["cfg"])
        self.options = section(config, "model")
        self._stock = self.stock_model()
        self._family = PRETRAINED_AS.get(self._stock, self._stock)
        self.is_fine_tuned = self._family != self._stock
        self.encoder = self._encoder_options()
        task = {**self.options, **section(config, "task")}
        self.normalize = bool(_stated_or_hinted(task, "normalize", "do_normalize"))
        self.sample_rate = int(_stated_or_hinted(task, "sample_rate", "sampling_rate"))
        criterion = section(config, "criterion")
        self.post_process = criterion.get("remove_bpe") or criterion.get("post_process", "letter")
        self.zero_infinity = bool(criterion.get("zero_infinity"))

    def stock_model(self) -> str:
        """The name of the model of fairseq's that this one is, or derives from."""
        return _stock_model(_model_name(self.options))

    def dictionary(self) -> Any:
        """As fairseq chooses: the task's saved one, else the file."""
        if not self._request["transcribes"]:
            return load_dictionary(None, len(self.weights.get("w2v_encoder.proj.bias", ())))
        pickled = (self.state.get("task_state") or {}).get("target_dictionary")
        if pickled is None:
            return setup.import_fairseq().data.Dictionary.load(disclosures.hint("dictionary"))
        return unpickled_dictionary(pickled)

    def training_options(self) -> Options:
        """The model's options with fairseq's defaults. Fine-tuning has its own for most."""
        defaults = _defaults(self._stock)
        return {name: self.options.get(name, default) for name, default in defaults.items()}

    def stated_heads(self) -> Any:
        return _stated_or_hinted(self.encoder, "encoder_attention_heads", "num_attention_heads")

    def build(self) -> Any:
        model = self.construct()
        self.complete(model.w2v_encoder.w2v_model if self.is_fine_tuned else model)
        weights, needs_head = setup.unedited(model, self.weights), self._request["task"] is None
        if not needs_head:
            weights = {name: w for name, w in weights.items() if not _PRETRAINING.search(name)}
        return setup.filled(model, weights, lambda n: not needs_head and _PRETRAINING.search(n))

    def construct(self) -> Any:
        """The model without its weights."""
        from omegaconf import OmegaConf

        options = {**self.encoder, "encoder_attention_heads": self.stated_heads()}
        config = encoder = encoder_config(options, self._family)
        if self.is_fine_tuned:
            config = _harmless(_model_name(self.options), self.options)
            config.update(normalize=self.normalize, data="", w2v_path="")
            config["w2v_args"] = {"task": self._task_config(), "model": encoder}
            if self._family == "wav2vec2":
                config["ddp_backend"] = "c10d"
        return setup.build_model(self._task(), OmegaConf.create(config))

    def complete(self, pretrained: Any) -> None:
        """Add to the encoder what the checkpoint's fairseq had, and this one lacks."""

    def _encoder_options(self) -> Options:
        if not self.is_fine_tuned:
            return dict(self.options)
        stored = self.options.get("w2v_args")
        nested = section(stored, "model") if stored else disclosures.hint("w2v_args")
        own = {key: self.options[key] for key in _SET_BY_FINE_TUNING if key in self.options}
        return {"arch": self._family, **nested, **own}

    def _task_config(self) -> Options:
        return {"_name": TASKS[self._family], "data": "", "normalize": self.normalize}

    def _task(self) -> Any:
        from omegaconf import OmegaConf

        config = self._task_config()
        if self._stock == "wav2vec_ctc":
            config["_name"] = "audio_finetuning"
        task = setup.import_fairseq().tasks.setup_task(OmegaConf.create(config))
        # With these in its state, the task looks for no dictionary files.
        task.load_state_dict({"target_dictionary": self.dictionary(), "dictionaries": [None]})
        return task


def encoder_config(options: Options, family: str) -> Options:
    """What fairseq is given to build the pretrained model."""
    config = _harmless(_model_name(options), options)
    if "conv_feature_layers" in options:
        config["conv_feature_layers"] = repr(literal(str(options["conv_feature_layers"])))
    config["mask_channel_prob"] = 0.0  # channels would be masked at random
    if family == "hubert":
        config["label_rate"] = -1.0  # unused without labels
    else:
        config["max_positions"] = 1  # a conformer's table grows as needed, and would take GBs
    if config["_name"] == "data2vec_audio":
        config.update(max_update=0, ema_anneal_end_step=0)  # these link to the optimiser's
    return config


def unpickled_dictionary(pickled: Any) -> Any:
    dictionary = setup.import_fairseq().data.Dictionary()
    for symbol in pickled.state["symbols"][dictionary.nspecial :]:
        dictionary.add_symbol(symbol)
    return dictionary


def _stated_or_hinted(options: Options, option: str, hint: str) -> Any:
    return options[option] if option in options else disclosures.hint(hint)


def section(config: Any, name: str) -> Options:
    """One section of a hydra config, or all of a flat one, without its unset options."""
    sections = _as_dict(config)
    is_flat = not isinstance(sections.get("model"), (dict, argparse.Namespace))
    options = sections if is_flat else _as_dict(sections.get(name) or {})

    def resolved(value: Any) -> Any:
        link = re.fullmatch(r"\$\{(\w+)\.(\w+)\}", value) if isinstance(value, str) else None
        return _as_dict(sections.get(link[1]) or {}).get(link[2]) if link else value

    values = {key: resolved(value) for key, value in options.items()}
    return {key: value for key, value in values.items() if value not in (None, "???")}


def _as_dict(config: Any) -> Options:
    return vars(config) if isinstance(config, argparse.Namespace) else dict(config)


def _model_name(options: Options) -> str:
    """A named architecture only sets a model's defaults, which its checkpoints have recorded."""
    architecture = options.get("_name") or options["arch"]
    names = setup.import_fairseq().models.ARCH_MODEL_NAME_REGISTRY
    if architecture not in names:
        raise setup.undefined(architecture)
    return str(names[architecture])


def _stock_model(name: str) -> str:
    """The model itself, or the one of fairseq's that a plug-in derived it from."""
    classes = setup.import_fairseq().models.MODEL_REGISTRY
    for stock in (*PRETRAINED_AS, *TASKS):
        if issubclass(classes[name], classes.get(stock, ())):
            return stock
    raise RefusedError(f"the model {name} derives from neither wav2vec 2.0 nor HuBERT")


def _defaults(architecture: str) -> Options:
    config_class = setup.import_fairseq().models.MODEL_DATACLASS_REGISTRY.get(architecture)
    if config_class is None:
        raise RefusedError(f"the speech model {architecture} is registered without a dataclass")
    return {option.name: option.default for option in dataclasses.fields(config_class)}


def _harmless(architecture: str, options: Options) -> Options:
    """The numbers, switches and named choices among the options that this model defines.

    Those that a plug-in adds are kept whatever they hold, since any may change what it computes.
    """
    config: Options = {"_name": architecture}
    stock = _defaults(_stock_model(architecture))
    for name in _defaults(architecture):
        value = options.get(name)
        is_choice = name in _NAMED_CHOICES and str(value).isidentifier()
        if value is not None and (
            is_choice or name not in stock or isinstance(value, (int, float))
        ):
            config[name] = without_lookups(value)
    config.pop("checkpoint_activations", None)
    return config
