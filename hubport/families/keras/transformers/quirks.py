"""The families that transformers 4.57 has in TensorFlow, and where each leaves the conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hubport.sdk import SourceError
from hubport.sdk.rules import Operation, permute


@dataclass(frozen=True)
class Quirks:
    renames: Mapping[str, str] = field(default_factory=dict)
    """Substitutions, by regular expression, on the name that the conventions give."""
    layouts: Mapping[str, Operation] = field(default_factory=dict)
    """How to reorder the variables that match a glob, in place of the conventions."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """Why the variables that match a glob have no place in PyTorch."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """What the TensorFlow class does whatever its config says."""
    generation: Mapping[str, object] = field(default_factory=dict)
    """What version 5 needs to generate alike. None takes back a default that it has added."""
    has_own_output_layer: bool = False
    """Whether an untied `lm_head` is a variable. Most classes use the embedding regardless."""


_CONVENTIONAL = """
    albert bart bert blenderbot blenderbot-small blip camembert clip convnext convnextv2 ctrl cvt
    data2vec-vision deberta deberta-v2 deit distilbert dpr electra funnel gpt2 groupvit
    layoutlm layoutlmv3 led longformer lxmert marian mbart mobilebert mobilevit mpnet opt pegasus
    regnet rembert resnet roberta roberta-prelayernorm roformer sam segformer speech_to_text
    swiftformer tapas vit vit_mae whisper xlm-roberta xlnet
"""
_T5 = Quirks(has_own_output_layer=True)
_NEVER_TIED = Quirks(has_own_output_layer=True, settings={"tie_word_embeddings": False})
# With a cache, transformers 5 keeps the mask token that each step appends, and generates otherwise.
_XLM = Quirks(generation={"eos_token_id": None, "use_cache": False})
_WEIGHT_NORM = Quirks(
    renames={
        r"weight_g$": "parametrizations.weight.original0",
        r"weight_v$": "parametrizations.weight.original1",
    }
)
_WINDOW_INDEX = {"*/relative_position_index": "an index that PyTorch computes"}
# Keras wraps each model inside in a main layer, which PyTorch does not have.
_COMPOSITE = Quirks(
    renames={r"^(encoder|text_model|vision_model)\.[^.]+\.": r"\1."}, unused=_WINDOW_INDEX
)

FAMILIES = dict.fromkeys(_CONVENTIONAL.split(), Quirks()) | {
    "convbert": Quirks(layouts={"*/depthwise_kernel": permute(1, 2, 0)}),
    "encoder-decoder": _COMPOSITE,
    "esm": Quirks(unused={"*/position_embeddings/*": "unused beside rotary positions"}),
    "flaubert": _XLM,
    "gptj": _NEVER_TIED,
    "hubert": _WEIGHT_NORM,
    "mistral": _NEVER_TIED,
    "mt5": _T5,
    "swin": Quirks(unused=_WINDOW_INDEX),
    "t5": _T5,
    "vision-encoder-decoder": _COMPOSITE,
    "vision-text-dual-encoder": _COMPOSITE,
    "wav2vec2": _WEIGHT_NORM,
    "xglm": _NEVER_TIED,
    "xlm": _XLM,
}

REFUSED = {
    "clip_text_model": "only CLIP with both towers is mapped",
    "clip_vision_model": "only CLIP with both towers is mapped",
    "idefics": "its TensorFlow class does not build its vision layers, so it cannot load them",
    "openai-gpt": "its TensorFlow class uses the exact GELU, and PyTorch's only the tanh form",
    "rag": "it answers through a retriever, without which it cannot be verified",
}


def quirks_of(model_type: str) -> Quirks:
    if model_type in REFUSED:
        raise SourceError(f"{model_type} models are not converted: {REFUSED[model_type]}")
    if model_type not in FAMILIES:
        raise SourceError(
            f"unknown architecture: {model_type} is not a family that transformers 4.57 has in "
            "TensorFlow and that transformers 5 still has"
        )
    return FAMILIES[model_type]
