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
TASKS = {"wav2vec2": "audio_pretraining", "hubert": "hubert_pretraining"}
# Every other string is a path, a program or of use only in training, and keeps its default.
_NAMED_CHOICES = ("activation_fn", "extractor_mode", "layer_type", "blank_mode")
_PRETRAINING = re.compile(r"(^|\.)(quantizer|project_q|final_proj|target_glu|label_embs_concat)\b")


class SavedModel:
    """A pretrained or fine-tuned wav2vec 2.0 or HuBERT."""

    def __init__(self, request: SpeechRequest) -> None:
        self._request = request
        self._saved = saved = load_chosen(request)
        config = plain(saved.get("args") or saved["cfg"])
        self._options = _section(config, "model")
        self._architecture = _model_name(self._options.get("_name") or self._options["arch"])
        self._stock = _stock_model(self._architecture)
        self.family = PRETRAINED_AS.get(self._stock, self._stock)
        self.is_fine_tuned = self.family != self._stock
        task = {**self._options, **_section(config, "task")}
        self.normalize = bool(_stated_or_hinted(task, "normalize", "do_normalize"))
        self.sample_rate = int(_stated_or_hinted(task, "sample_rate", "sampling_rate"))
        criterion = _section(config, "criterion")
        self.post_process = criterion.get("remove_bpe") or criterion.get("post_process", "letter")
        self.zero_infinity = bool(criterion.get("zero_infinity"))

    def dictionary(self) -> Any:
        """As fairseq chooses: the task's saved one, else the file."""
        if not self._request["transcribes"]:
            return load_dictionary(None, len(self._saved["model"].get("w2v_encoder.proj.bias", ())))
        pickled = (self._saved.get("task_state") or {}).get("target_dictionary")
        if pickled is None:
            return setup.import_fairseq().data.Dictionary.load(disclosures.hint("dictionary"))
        dictionary = setup.import_fairseq().data.Dictionary()
        for symbol in pickled.state["symbols"][dictionary.nspecial :]:
            dictionary.add_symbol(symbol)
        return dictionary

    def training_options(self) -> Options:
        """The model's options with fairseq's defaults. Fine-tuning has its own for most."""
        defaults = _defaults(self._architecture)
        return {name: self._options.get(name, default) for name, default in defaults.items()}

    def build(self) -> Any:
        from omegaconf import OmegaConf

        if self.is_fine_tuned:
            stored = self._options.get("w2v_args")
            nested = _section(stored, "model") if stored else disclosures.hint("w2v_args")
            config = _harmless(self._architecture, self._options)
            config.update(normalize=self.normalize, data="", w2v_path="")
            config["w2v_args"] = {"task": self._task_config(), "model": self._encoder(nested)}
            if self.family == "wav2vec2":
                config["ddp_backend"] = "c10d"
        else:
            config = self._encoder(self._options)
        model = setup.build_model(self._task(), OmegaConf.create(config))
        weights, needs_head = (
            setup.unedited(model, self._saved["model"]),
            self._request["task"] is None,
        )
        if not needs_head:
            weights = {name: w for name, w in weights.items() if not _PRETRAINING.search(name)}
        return setup.filled(model, weights, lambda n: not needs_head and _PRETRAINING.search(n))

    def _encoder(self, options: Options) -> Options:
        heads = _stated_or_hinted(options, "encoder_attention_heads", "num_attention_heads")
        name = _model_name(options.get("_name") or options.get("arch") or self.family)
        config = _harmless(name, {**options, "encoder_attention_heads": heads})
        if "conv_feature_layers" in options:
            config["conv_feature_layers"] = repr(literal(str(options["conv_feature_layers"])))
        config["mask_channel_prob"] = 0.0  # channels would be masked at random
        if self.family == "hubert":
            config["label_rate"] = -1.0  # unused without labels
        return config

    def _task_config(self) -> Options:
        return {"_name": TASKS[self.family], "data": "", "normalize": self.normalize}

    def _task(self) -> Any:
        from omegaconf import OmegaConf

        config = self._task_config()
        if self._stock == "wav2vec_ctc":
            config["_name"] = "audio_finetuning"
        task = setup.import_fairseq().tasks.setup_task(OmegaConf.create(config))
        # With these in its state, the task looks for no dictionary files.
        task.load_state_dict({"target_dictionary": self.dictionary(), "dictionaries": [None]})
        return task


def _stated_or_hinted(options: Options, option: str, hint: str) -> Any:
    return options[option] if option in options else disclosures.hint(hint)


def _section(config: Any, name: str) -> Options:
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


def _model_name(architecture: str) -> str:
    """A named architecture only sets a model's defaults, which its checkpoints have recorded."""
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
