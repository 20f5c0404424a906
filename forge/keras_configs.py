"""A tiny configuration of each family that transformers 4.57 has in TensorFlow and 5 still knows.

Widths differ wherever they may, so that a kernel which is the wrong way round does not fit.
"""

VOCABULARY = {"vocab_size": 150}
SPECIAL_IDS = {"bos_token_id": 2, "pad_token_id": 1, "eos_token_id": 3}
STACK = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
BERT = STACK | VOCABULARY | {"max_position_embeddings": 48}
VIT = STACK | {"image_size": 16, "patch_size": 4, "num_channels": 3}
GPT = VOCABULARY | SPECIAL_IDS | {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 48}
XLM = VOCABULARY | {"emb_dim": 16, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 48}
T5 = VOCABULARY | {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "num_heads": 2}
T5 |= {"decoder_start_token_id": 0}
TWO_STACKS = {
    **VOCABULARY,
    **SPECIAL_IDS,
    **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 24 for side in ("encoder", "decoder")},
    "d_model": 16,
    "decoder_start_token_id": 2,
}
BART = TWO_STACKS | {"max_position_embeddings": 48}
SPEECH = TWO_STACKS | {"max_source_positions": 20, "max_target_positions": 24}
WAVEFORM = {
    **STACK,
    "conv_dim": [8, 8],
    "conv_stride": [4, 2],
    "conv_kernel": [8, 3],
    "num_conv_pos_embeddings": 6,
    "num_conv_pos_embedding_groups": 2,
}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 2]}
TWO_TOWERS = {"text_config": BERT | SPECIAL_IDS, "vision_config": VIT, "projection_dim": 12}
TEXT_DECODER = BERT | {"model_type": "bert", "is_decoder": True, "add_cross_attention": True}
DECODING = {"decoder_start_token_id": 2, "pad_token_id": 1, "eos_token_id": 3}

# By model type: the PyTorch name of the class, and its settings.
FAMILIES = {
    "albert": ("AlbertForPreTraining", BERT | {"embedding_size": 8}),
    "bart": ("BartForConditionalGeneration", BART),
    "bert": ("BertForPreTraining", BERT),
    "blenderbot": ("BlenderbotForConditionalGeneration", BART),
    "blenderbot-small": ("BlenderbotSmallForConditionalGeneration", BART),
    "blip": ("BlipForConditionalGeneration", TWO_TOWERS),
    "camembert": ("CamembertForTokenClassification", BERT),
    "clip": ("CLIPModel", TWO_TOWERS),
    "convbert": (
        "ConvBertForMaskedLM",
        BERT | {"embedding_size": 8, "num_attention_heads": 4, "num_groups": 2},
    ),
    "convnext": ("ConvNextForImageClassification", STAGES | {"num_stages": 2, "image_size": 32}),
    "convnextv2": (
        "ConvNextV2ForImageClassification",
        STAGES | {"num_stages": 2, "image_size": 32},
    ),
    "ctrl": ("CTRLLMHeadModel", GPT | {"dff": 24}),
    "cvt": (
        "CvtForImageClassification",
        {"embed_dim": [8, 12, 16], "num_heads": [1, 2, 2], "depth": [1, 2, 3], "image_size": 64},
    ),
    "data2vec-vision": (
        "Data2VecVisionForImageClassification",
        VIT | {"use_relative_position_bias": True, "out_indices": [1, 2]},
    ),
    "deberta": (
        "DebertaForMaskedLM",
        BERT | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    ),
    "deberta-v2": (
        "DebertaV2ForSequenceClassification",
        BERT
        | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "position_buckets": 8}
        | {"conv_kernel_size": 3, "norm_rel_ebd": "layer_norm", "share_att_key": True},
    ),
    "deit": ("DeiTForImageClassificationWithTeacher", VIT),
    "distilbert": (
        "DistilBertForMaskedLM",
        VOCABULARY
        | {"dim": 16, "hidden_dim": 24, "n_layers": 2, "n_heads": 2, "max_position_embeddings": 48},
    ),
    "dpr": ("DPRQuestionEncoder", BERT),
    "electra": ("ElectraForPreTraining", BERT | {"embedding_size": 8}),
    "encoder-decoder": (
        "EncoderDecoderModel",
        DECODING | {"encoder": BERT | {"model_type": "bert"}, "decoder": TEXT_DECODER},
    ),
    "esm": (
        "EsmForMaskedLM",
        BERT | {"pad_token_id": 1, "mask_token_id": 4, "position_embedding_type": "rotary"},
    ),
    "flaubert": ("FlaubertWithLMHeadModel", XLM),
    "funnel": (
        "FunnelForMaskedLM",
        VOCABULARY
        | {"block_sizes": [1, 2], "d_model": 16, "n_head": 2, "d_head": 4, "d_inner": 24},
    ),
    "gpt2": ("GPT2LMHeadModel", GPT),
    "gptj": ("GPTJForCausalLM", GPT | {"rotary_dim": 4}),
    "groupvit": (
        "GroupViTModel",
        TWO_TOWERS
        | {"projection_intermediate_dim": 20}
        | {
            "vision_config": VIT
            | {"depths": [1, 1], "num_group_tokens": [4, 0], "num_output_groups": [4, 4]}
        },
    ),
    "hubert": ("HubertForCTC", WAVEFORM),
    "idefics": (
        "IdeficsForVisionText2Text",
        BERT
        | {"vision_config": VIT | {"embed_dim": 16}}
        | {"perceiver_config": {"resampler_depth": 1, "resampler_n_heads": 2}},
    ),
    "layoutlm": ("LayoutLMForTokenClassification", BERT),
    "layoutlmv3": (
        "LayoutLMv3ForTokenClassification",
        BERT | {"hidden_size": 24, "coordinate_size": 4, "shape_size": 4, "input_size": 32},
    ),
    "led": (
        "LEDForConditionalGeneration",
        TWO_STACKS
        | {"max_encoder_position_embeddings": 48, "max_decoder_position_embeddings": 32}
        | {"attention_window": 8},
    ),
    "longformer": (
        "LongformerForMaskedLM",
        BERT | {"attention_window": 8, "max_position_embeddings": 50},
    ),
    "lxmert": (
        "LxmertModel",
        VOCABULARY
        | {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
        | {"l_layers": 2, "x_layers": 1, "r_layers": 1, "visual_feat_dim": 12}
        | {"max_position_embeddings": 48},
    ),
    "marian": ("MarianMTModel", BART),
    "mbart": ("MBartForConditionalGeneration", BART),
    "mistral": ("MistralForCausalLM", BERT | {"num_key_value_heads": 1}),
    "mobilebert": (
        "MobileBertForPreTraining",
        BERT | {"embedding_size": 6, "intra_bottleneck_size": 8, "num_feedforward_networks": 2},
    ),
    "mobilevit": (
        "MobileViTForImageClassification",
        {"image_size": 64, "hidden_sizes": [8, 12, 16], "neck_hidden_sizes": [8] * 6 + [24]},
    ),
    "mpnet": ("MPNetForMaskedLM", BERT),
    "mt5": ("MT5ForConditionalGeneration", T5),
    "openai-gpt": ("OpenAIGPTLMHeadModel", GPT),
    "opt": ("OPTForCausalLM", BERT | {"ffn_dim": 24, "word_embed_proj_dim": 8}),
    "pegasus": ("PegasusForConditionalGeneration", BART),
    "rag": (
        "RagTokenForGeneration",
        {
            "question_encoder": BERT | {"model_type": "dpr"},
            "generator": BART | {"model_type": "bart"},
        },
    ),
    "regnet": ("RegNetForImageClassification", STAGES | {"embedding_size": 6, "groups_width": 4}),
    "rembert": (
        "RemBertForMaskedLM",
        BERT | SPECIAL_IDS | {"input_embedding_size": 8, "output_embedding_size": 12},
    ),
    "resnet": ("ResNetForImageClassification", STAGES | {"embedding_size": 6}),
    "roberta": ("RobertaForMaskedLM", BERT),
    "roberta-prelayernorm": ("RobertaPreLayerNormForQuestionAnswering", BERT),
    "roformer": ("RoFormerForMaskedLM", BERT),
    "sam": (
        "SamModel",
        {
            "vision_config": VIT
            | {"output_channels": 16, "mlp_dim": 24, "num_pos_feats": 8}
            | {"window_size": 2, "global_attn_indexes": [1]},
            "prompt_encoder_config": {"hidden_size": 16, "image_size": 16, "patch_size": 4},
            "mask_decoder_config": {"hidden_size": 16, "mlp_dim": 24, "num_attention_heads": 2}
            | {"iou_head_hidden_dim": 12},
        },
    ),
    "segformer": (
        "SegformerForSemanticSegmentation",
        STAGES
        | {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "patch_sizes": [7, 3], "strides": [4, 2]}
        | {"num_attention_heads": [1, 2], "mlp_ratios": [2, 2], "decoder_hidden_size": 12},
    ),
    "speech_to_text": (
        "Speech2TextForConditionalGeneration",
        SPEECH | {"conv_channels": 12, "input_feat_per_channel": 10},
    ),
    "swiftformer": (
        "SwiftFormerForImageClassification",
        {"image_size": 32, "depths": [2, 2], "embed_dims": [8, 12], "downsamples": [True, True]},
    ),
    "swin": (
        "SwinForImageClassification",
        {"image_size": 32, "embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "window_size": 4},
    ),
    "t5": ("T5ForConditionalGeneration", T5),
    "tapas": ("TapasForSequenceClassification", BERT),
    "vision-encoder-decoder": (
        "VisionEncoderDecoderModel",
        DECODING | {"encoder": VIT | {"model_type": "vit"}, "decoder": TEXT_DECODER},
    ),
    "vision-text-dual-encoder": (
        "VisionTextDualEncoderModel",
        {
            "vision_config": VIT | {"model_type": "vit"},
            "text_config": BERT | {"model_type": "bert"},
            "projection_dim": 12,
        },
    ),
    "vit": ("ViTForImageClassification", VIT),
    "vit_mae": (
        "ViTMAEForPreTraining",
        VIT | {f"decoder_{key}": value for key, value in STACK.items()},
    ),
    "wav2vec2": ("Wav2Vec2ForCTC", WAVEFORM),
    "whisper": (
        "WhisperForConditionalGeneration",
        SPEECH | {"num_mel_bins": 10, "begin_suppress_tokens": None},
    ),
    "xglm": (
        "XGLMForCausalLM",
        VOCABULARY
        | {"d_model": 16, "ffn_dim": 24, "num_layers": 2, "attention_heads": 2}
        | {"max_position_embeddings": 48},
    ),
    "xlm": ("XLMWithLMHeadModel", XLM),
    "xlm-roberta": ("XLMRobertaForSequenceClassification", BERT),
    "xlnet": (
        "XLNetLMHeadModel",
        VOCABULARY | {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 24},
    ),
}


def square(side):
    return {"height": side, "width": side}


def cropped(edge, side):
    return {"size": {"shortest_edge": edge}, "crop_size": square(side)}


CONVNEXT = ("ConvNextImageProcessor", {"size": {"shortest_edge": 32}})
CLIP = ("CLIPImageProcessor", cropped(16, 16))
RESIZED = ("ViTImageProcessor", {"size": square(16)})

# By model type: the class of its image processor or feature extractor, and its settings.
PROCESSORS = {
    **dict.fromkeys(("convnext", "convnextv2", "regnet", "resnet"), CONVNEXT),
    **dict.fromkeys(("clip", "groupvit"), CLIP),
    **dict.fromkeys(("vit", "vit_mae", "vision-encoder-decoder"), RESIZED),
    **dict.fromkeys(("swin", "swiftformer"), ("ViTImageProcessor", {"size": square(32)})),
    "blip": ("BlipImageProcessor", {"size": square(16)}),
    "cvt": ("ConvNextImageProcessor", {"size": {"shortest_edge": 64}}),
    "data2vec-vision": ("BeitImageProcessor", {"size": square(19), "crop_size": square(16)}),
    "deit": ("DeiTImageProcessor", {"size": square(19), "crop_size": square(16)}),
    "hubert": ("Wav2Vec2FeatureExtractor", {"return_attention_mask": True}),
    "layoutlmv3": ("LayoutLMv3ImageProcessor", {"size": square(32)}),
    "mobilevit": ("MobileViTImageProcessor", cropped(72, 64)),
    "sam": ("SamImageProcessor", {"size": {"longest_edge": 16}, "pad_size": square(16)}),
    "segformer": ("SegformerImageProcessor", {"size": square(64)}),
    "speech_to_text": ("Speech2TextFeatureExtractor", {"feature_size": 10, "num_mel_bins": 10}),
    "vision-text-dual-encoder": RESIZED,
    "wav2vec2": ("Wav2Vec2FeatureExtractor", {}),
    "whisper": (
        "WhisperFeatureExtractor",
        {"feature_size": 10, "chunk_length": 1, "hop_length": 400},
    ),
}

# By model type: how it generates, where that is not greedily.
BEAMS = {"num_beams": 3, "max_length": 12}
GENERATION = {
    "bart": BEAMS | {"no_repeat_ngram_size": 2, "length_penalty": 2.0, "early_stopping": True},
    "gpt2": {"do_sample": True, "top_k": 7, "repetition_penalty": 1.3, "max_length": 40},
    "marian": {"num_beams": 4, "max_length": 46, "min_length": 30, "bad_words_ids": [[1]]},
    "mt5": BEAMS,
    "opt": BEAMS,
}
