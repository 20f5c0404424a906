"""The families that transformers 4.57 has in TensorFlow, and where each leaves the conventions."""

from hubport.sdk.rules import permute
from hubport.sdk.transformers.classes import OUTPUT_LAYER
from hubport.sdk.transformers.twins import WEIGHT_NORM, Quirks

_CONVENTIONAL = """
    albert bart bert blenderbot blenderbot-small blip camembert clip convnext convnextv2 ctrl cvt
    data2vec-vision deberta deberta-v2 deit distilbert dpr electra funnel gpt2 groupvit
    layoutlm layoutlmv3 led longformer lxmert marian mbart mobilebert mobilevit mpnet opt pegasus
    regnet rembert resnet roberta roberta-prelayernorm roformer sam segformer speech_to_text
    swiftformer tapas vit vit_mae whisper xlm-roberta xlnet
"""
_T5 = Quirks(own_output_layers=(OUTPUT_LAYER,))
_NEVER_TIED = Quirks(own_output_layers=(OUTPUT_LAYER,), settings={"tie_word_embeddings": False})
# With a cache, transformers 5 keeps the mask token that each step appends, and generates otherwise.
_XLM = Quirks(generation={"eos_token_id": None, "use_cache": False})
_WEIGHT_NORM = Quirks(renames=WEIGHT_NORM)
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
