"""Each architecture lists exactly the tensors of the real transformers class, with their shapes."""

import pytest
import torch
import transformers

from hubport.architectures import bart, bert, deberta, gpt2, wav2vec2
from hubport.architectures.architecture import BARE

LABELS = 5
SIZES = {
    "vocab_size": 23,
    "hidden_size": 16,
    "intermediate_size": 28,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 19,
    "type_vocab_size": 3,
}
NARROW = SIZES | {"embedding_size": 6}
RELATIVE = SIZES | {
    "relative_attention": True,
    "pos_att_type": ["c2p", "p2c"],
    "position_biased_input": False,
    "type_vocab_size": 0,
}
SECOND_VERSION = {"position_buckets": 7, "norm_rel_ebd": "layer_norm", "conv_kernel_size": 3}
SEQ2SEQ = {
    "vocab_size": 23,
    "d_model": 16,
    "max_position_embeddings": 19,
    "pad_token_id": 1,
    "encoder_layers": 2,
    "encoder_ffn_dim": 28,
    "encoder_attention_heads": 4,
    "decoder_layers": 3,
    "decoder_ffn_dim": 12,
    "decoder_attention_heads": 4,
}
DECODER = {"vocab_size": 23, "ffn_dim": 28, "max_position_embeddings": 19}
OPT = DECODER | {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
SPEECH = SIZES | {"conv_dim": [6, 10], "conv_kernel": [5, 3], "conv_stride": [2, 2]}
LARGE = {"feat_extract_norm": "layer", "conv_bias": True, "mask_time_prob": 0.0}
MODELS = [
    (bart.BART.architecture, SEQ2SEQ),
    (bart.MBART.architecture, SEQ2SEQ),
    (bart.M2M100.architecture, SEQ2SEQ),
    (bart.BLENDERBOT.architecture, SEQ2SEQ),
    (
        bart.BIGBIRD_PEGASUS.architecture,
        SEQ2SEQ | {"attention_type": "original_full", "use_bias": True},
    ),
    (bart.FSMT.architecture, SEQ2SEQ | {"src_vocab_size": 23, "tgt_vocab_size": 23}),
    (bart.MARIAN.architecture, SEQ2SEQ),
    (
        bart.MARIAN.architecture,
        SEQ2SEQ | {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": 21},
    ),
    (bart.BIOGPT, OPT | {"intermediate_size": 28}),
    (bart.XGLM, DECODER | {"d_model": 16, "num_layers": 2, "attention_heads": 4}),
    (bart.OPT, OPT),
    (bart.OPT, OPT | {"word_embed_proj_dim": 6, "do_layer_norm_before": False}),
    (wav2vec2.WAV2VEC2, SPEECH),
    (wav2vec2.WAV2VEC2, SPEECH | LARGE | {"do_stable_layer_norm": True}),
    (wav2vec2.HUBERT, SPEECH),
    (bert.BERT, SIZES),
    (bert.ROBERTA, SIZES),
    (bert.XLM_R, SIZES),
    (bert.XLM_R_XL, SIZES),
    (bert.ROBERTA_PRE_NORM, SIZES),
    (bert.ELECTRA, NARROW),
    (bert.ELECTRA, SIZES | {"embedding_size": 16}),
    (bert.CONVBERT, NARROW),
    (bert.CONVBERT, NARROW | {"num_groups": 2}),
    (bert.ALBERT, NARROW | {"num_hidden_groups": 2, "inner_group_num": 3}),
    (bert.BIG_BIRD, SIZES),
    (bert.BIG_BIRD, SIZES | {"use_bias": False}),
    (bert.ROFORMER, SIZES),
    (bert.ROFORMER, NARROW),
    (deberta.DEBERTA, NARROW),
    (deberta.DEBERTA, RELATIVE),
    (deberta.DEBERTA_V2, NARROW),
    (deberta.DEBERTA_V2, RELATIVE | SECOND_VERSION),
    (deberta.DEBERTA_V2, RELATIVE | {"share_att_key": True}),
    (gpt2.GPT2, {"vocab_size": 23, "n_embd": 16, "n_inner": 28, "n_layer": 2, "n_head": 4}),
]


def cases():
    for architecture, sizes in MODELS:
        for head in (BARE, *architecture.heads(sizes | {"tie_word_embeddings": True}, LABELS)):
            yield pytest.param(architecture, sizes, head, id=architecture.class_prefix + head)


def configured(architecture, **values):
    """The real config, and its values with the defaults filled in."""
    config = transformers.AutoConfig.for_model(architecture.model_type, num_labels=LABELS, **values)
    return config, {key: value for key, value in config.to_dict().items() if value is not None}


def listed(roles, values):
    shapes = {role.target: tuple(values.get(axis, axis) for axis in role.shape) for role in roles}
    assert len(shapes) == len({role.sources for role in roles}) == len(roles)
    return shapes


def old_name(key):
    for new, old in (("original0", "weight_g"), ("original1", "weight_v")):
        key = key.replace(f"parametrizations.weight.{new}", old)
    return key


def saved(architecture, head, config, **options):
    """The class's state dict, without the names that are tied to another."""
    (name,) = architecture.class_settings(head)["architectures"]
    with torch.device("meta"):
        model = getattr(transformers, name)(config, **options)
    tied = set(model.all_tied_weights_keys)
    if architecture is bart.FSMT.architecture:  # hubport stores both of its tables, tied or not
        tied = {key for key in tied if "embed_tokens" not in key}
    return {old_name(k): tuple(v.shape) for k, v in model.state_dict().items() if k not in tied}


@pytest.mark.parametrize("is_tied", [True, False], ids=["tied", "untied"])
@pytest.mark.parametrize(("architecture", "sizes", "head"), list(cases()))
def test_the_roles_are_the_state_dict(architecture, sizes, head, is_tied):
    config, values = configured(architecture, **sizes, tie_word_embeddings=is_tied)
    roles = architecture.roles(values, head, labels=LABELS)
    assert listed(roles, values) == saved(architecture, head, config)


@pytest.mark.parametrize("architecture", [bert.BERT, bert.ALBERT, bert.ROBERTA])
def test_a_bare_model_may_lack_its_pooler(architecture):
    config, values = configured(architecture, **NARROW)
    roles = architecture.roles(values, BARE, lacks_pooler=True)
    assert listed(roles, values) == saved(architecture, BARE, config, add_pooling_layer=False)
