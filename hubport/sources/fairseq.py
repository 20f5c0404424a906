"""One view of a fairseq checkpoint, whichever version saved it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeGuard

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import StandIn
from hubport.mapping.operations import split
from hubport.search.trace import Operation
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.fairseq_trace import operations_of

MAX_NESTING = 16
MAX_VALUES = 1_000_000
Options = Mapping[str, Any]


# Applied in order to each tensor's name.
_RENAMINGS = (
    (r"^decoder\.(sentence_encoder|lm_head)\.", r"encoder.\1."),
    (r"\.emb_layer_norm\.", ".layernorm_embedding."),
    (r"^decoder\.embed_out$", "decoder.output_projection.weight"),
    (r"\.layer_norms\.0\.", ".self_attn_layer_norm."),
    (r"^(decoder\.layers\.\d+)\.layer_norms\.1\.", r"\1.encoder_attn_layer_norm."),
    (r"\.layer_norms\.[12]\.", ".final_layer_norm."),
)
_SECTIONS = ("model", "task", "criterion", "bpe", "tokenizer")
_FUSED_ATTENTION = re.compile(r"(.*_attn)\.in_proj_(weight|bias)")
_INTERPOLATION = re.compile(r"\$\{(\w+)\.(\w+)\}")
_KINDS = {
    "a recurrent (LSTM) model": ("lstm",),
    "a convolutional model": ("fconv",),
    "a model of lightweight or dynamic convolutions": ("lightconv",),
    "a model with an encoder or a decoder for each language": ("multilingual_transformer",),
    "a speech-to-text model": ("s2t_", "convtransformer", "xm_transformer", "wav2vec_seq2seq"),
    "a speech-to-speech model": ("s2ut_", "s2spect_"),
    "a text-to-speech model": ("tts_", "tacotron", "fastspeech"),
}
"""What a refusal calls an architecture, by how its name starts."""


@dataclass(frozen=True)
class FairseqCheckpoint(Checkpoint):
    """Its tensors have the names that fairseq 0.12 gives them."""

    framework = "fairseq"
    honours = ("user_dir", "weights", "average")

    sections: Mapping[str, Options]
    """The config by section. Unset options are absent."""
    task_state: object = None
    """What the task saved for itself, such as a dictionary."""
    has_plugin: bool = False
    """Whether `--user-dir` is given, so that an unknown architecture can be run."""
    saved: Mapping[str, Any] = field(default_factory=dict)
    """The whole file, for what a fork keeps beside the weights."""

    @classmethod
    def of(cls, path: Path, saved: Mapping[str, Any], draft: Draft | None = None) -> Self:
        weights = saved["model"]
        if not isinstance(weights, dict) or not all(isinstance(name, str) for name in weights):
            raise SourceError(f"the `model` entry of {path.name} is not a state dict")
        weights = dict(_flattened(weights))
        if odd := [name for name, value in weights.items() if not isinstance(value, Tensor)]:
            raise SourceError(f"{path.name} holds something other than a tensor as {odd[0]}")
        if draft and draft.edits:
            weights = draft.edit(weights, {name: _modern_name(name) for name in weights}).tensors
        tensors, has_plugin = _modern_tensors(weights), bool(draft and draft.user_dir)
        sections = config_sections(saved)
        return cls(path, tensors, sections, saved.get("task_state"), has_plugin, saved)

    @property
    def model(self) -> Options:
        return self.section("model")

    @property
    def task(self) -> Options:
        return self.section("task")

    @property
    def architecture(self) -> str:
        """fairseq's `arch`, such as `roberta_base`."""
        return str(self.model.get("_name", "unnamed"))

    @property
    def is_bart(self) -> bool:
        return self.architecture.startswith(("bart", "mbart"))

    def section(self, name: str) -> Options:
        return self.sections.get(name, {})

    def operations(self, draft: Draft) -> list[Operation]:
        """Only code that the user names can have other names for its modules."""
        if self.how_to_watch(draft):
            return []
        renamed = draft.edited.renamed if draft.edited else {}
        return operations_of(self.path, draft, lambda name: _modern_name(renamed.get(name, name)))

    def how_to_watch(self, draft: Draft) -> str | None:
        if draft.recipe.user_dir or draft.recipe.reference_python:
            return None
        return "--user-dir names the plug-in, which is then traced"

    def unknown(self, names: Sequence[str]) -> SourceError:
        kinds = (kind for kind, starts in _KINDS.items() if self.architecture.startswith(starts))
        return SourceError(
            f"hubport cannot convert the fairseq architecture {self.architecture!r}"
            + "".join(f", {kind}" for kind in kinds),
            hint=f"it converts {', '.join(names)}; see `hubport families`",
        )


def is_from_fairseq(saved: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(saved, dict) and "model" in saved and ("args" in saved or "cfg" in saved)


def _flattened(weights: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """data2vec keeps its teacher among the weights, as a dict called `_ema`."""
    for name, value in weights.items():
        if name.endswith("_ema") and isinstance(value, dict):
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        else:
            yield name, value


def _modern_name(name: str) -> str:
    for old, new in _RENAMINGS:
        name = re.sub(old, new, name)
    return name


def _modern_tensors(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for stored, tensor in weights.items():
        name = _modern_name(stored)
        modern = {name: tensor}
        if fused := _FUSED_ATTENTION.fullmatch(name):
            names = (f"{fused[1]}.{part}_proj.{fused[2]}" for part in "qkv")
            modern = dict(zip(names, split(tensor, 3), strict=True))
        if twice := modern.keys() & tensors.keys():
            raise SourceError(f"{min(twice)} is stored twice, under its old name and its new one")
        tensors |= modern
    return tensors


def config_sections(saved: Mapping[str, Any]) -> dict[str, Options]:
    """Like fairseq, prefer `args`: one flat Namespace that stands for every section."""
    args, config = (_plain(saved.get(key), count()) for key in ("args", "cfg"))
    if args is None and isinstance(config, dict) and "encoder_layers" in config:
        args = config  # WavLM's is flat too
    if isinstance(args, dict):
        config = {name: args | {"_name": None} for name in _SECTIONS}
    if not isinstance(config, dict):
        raise SourceError(
            "the checkpoint's config is empty, so nothing says how to run its weights"
        )

    def resolved(value: Any) -> Any:
        link = _INTERPOLATION.fullmatch(value) if isinstance(value, str) else None
        linked = config.get(link[1]) if link else None
        return linked.get(link[2]) if link and isinstance(linked, dict) else value

    sections: dict[str, Options] = {}
    for name, options in config.items():
        if isinstance(options, dict):
            kind = options.get("_name") or options.get("arch" if name == "model" else name)
            values = {key: resolved(value) for key, value in (options | {"_name": kind}).items()}
            sections[name] = {k: v for k, v in values.items() if v is not None and v != "???"}
    return sections


def _plain(value: Any, visits: Iterator[int], depth: int = 0) -> Any:
    """Namespaces, omegaconf containers and enums as dicts, lists and strings."""
    if depth > MAX_NESTING:
        raise SourceError(f"the checkpoint's config is nested more than {MAX_NESTING} deep")
    if next(visits) > MAX_VALUES:  # Namespaces may be shared, and each use is a copy here
        raise SourceError(f"the checkpoint's config has more than {MAX_VALUES:,} values")
    match value:
        case dict():
            return {key: _plain(item, visits, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item, visits, depth + 1) for item in value]
        case StandIn(name="argparse.Namespace", state=dict(attributes)):
            return _plain(attributes, visits, depth + 1)
        case StandIn(name=name, state=dict(node)) if name.startswith("omegaconf."):
            return _plain(node.get("_content", node.get("_val")), visits, depth + 1)
        case StandIn(args=(str(member),)):
            return member
        case StandIn() | Tensor():
            return None
    return value
