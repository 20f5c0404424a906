"""A tiny configuration of each family that transformers 4.57 has in Flax."""

from forge import keras_configs
from forge.keras_configs import BERT, DECODING, GPT, SPECIAL_IDS, T5, TEXT_DECODER, VIT, WAVEFORM

_AS_IN_KERAS = """
    albert bart bert blenderbot blenderbot-small clip distilbert electra encoder-decoder gpt2 gptj
    marian mbart mistral mt5 opt pegasus regnet resnet roberta roberta-prelayernorm roformer t5
    vision-encoder-decoder vision-text-dual-encoder vit whisper xglm xlm-roberta
"""
DECODER = BERT | SPECIAL_IDS | {"num_key_value_heads": 1}
# Flax has only this kind of wav2vec 2.0.
PRE_NORM = WAVEFORM | {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}

# By model type: the PyTorch name of the class, and its settings.
FAMILIES = {name: keras_configs.FAMILIES[name] for name in _AS_IN_KERAS.split()} | {
    "beit": ("BeitForImageClassification", VIT | {"use_relative_position_bias": True}),
    "big_bird": (
        "BigBirdForPreTraining",
        BERT | {"block_size": 4, "num_random_blocks": 2, "sep_token_id": 4},
    ),
    "bloom": ("BloomForCausalLM", {"vocab_size": 150, "hidden_size": 16, "n_head": 2}),
    "dinov2": ("Dinov2ForImageClassification", VIT),
    "gemma": ("GemmaForCausalLM", DECODER | {"head_dim": 8}),
    "gpt_neo": (
        "GPTNeoForCausalLM",
        {key: GPT[key] for key in ("vocab_size", *SPECIAL_IDS)}
        | {"hidden_size": 16, "num_layers": 2, "num_heads": 2, "max_position_embeddings": 48}
        | {"attention_types": [[["global", "local"], 1]], "window_size": 8},
    ),
    "llama": ("LlamaForCausalLM", DECODER),
    "longt5": (
        "LongT5ForConditionalGeneration",
        T5 | {"encoder_attention_type": "transient-global", "local_radius": 7},
    ),
    "speech-encoder-decoder": (
        "SpeechEncoderDecoderModel",
        DECODING
        | {"encoder": PRE_NORM | {"model_type": "wav2vec2"}}
        | {"decoder": TEXT_DECODER | {"max_position_embeddings": 128}},
    ),
    "wav2vec2": ("Wav2Vec2ForCTC", PRE_NORM),
}
FAMILIES = dict(sorted(FAMILIES.items()))
