"""A fairseq plug-in with RoBERTa's mathematics, whose modules are called as names.json says."""

import json
from pathlib import Path

import torch
from fairseq.models import BaseFairseqModel, register_model, register_model_architecture
from fairseq.modules import LearnedPositionalEmbedding
from torch import nn
from torch.nn import functional

NAMES = json.loads(Path(__file__).with_name("names.json").read_text())


class Group(nn.Module):
    def __init__(self, **modules):
        super().__init__()
        for name in sorted(modules, key=NAMES.get):
            setattr(self, NAMES[name], modules[name])

    def __getitem__(self, name):
        return getattr(self, NAMES[name])


def make_layer(width, inner):
    names = ("q_proj", "k_proj", "v_proj", "out_proj")
    return Group(
        self_attn=Group(**{name: nn.Linear(width, width) for name in names}),
        self_attn_layer_norm=nn.LayerNorm(width),
        fc1=nn.Linear(width, inner),
        fc2=nn.Linear(inner, width),
        final_layer_norm=nn.LayerNorm(width),
    )


def attend(group, x, is_padding, heads):
    """Neither the order of the projections nor that of the operands is the usual one."""
    value, key, query = (
        group[name](x).unflatten(-1, (heads, -1)).transpose(1, 2)
        for name in ("v_proj", "k_proj", "q_proj")
    )
    scores = key @ query.transpose(-1, -2) * query.shape[-1] ** -0.5
    weights = scores.masked_fill(is_padding[:, None, :, None], -torch.inf).softmax(dim=2)
    return group["out_proj"]((weights.transpose(2, 3) @ value).transpose(1, 2).flatten(2))


@register_model("lab")
class Lab(BaseFairseqModel):
    @classmethod
    def build_model(cls, args, task):
        model, words, width = cls(), task.source_dictionary, args.encoder_embed_dim
        model.args, model.pad = args, words.pad()
        layers = [make_layer(width, args.encoder_ffn_embed_dim) for _ in range(args.encoder_layers)]
        body = Group(
            embed_tokens=nn.Embedding(len(words), width),
            embed_positions=LearnedPositionalEmbedding(args.max_positions + 2, width, model.pad),
            layernorm_embedding=nn.LayerNorm(width),
            layers=nn.ModuleList(layers),
        )
        head = Group(dense=nn.Linear(width, width), layer_norm=nn.LayerNorm(width))
        head.weight, head.bias = body["embed_tokens"].weight, nn.Parameter(torch.zeros(len(words)))
        setattr(model, NAMES["encoder"], Group(sentence_encoder=body, lm_head=head))
        return model

    def max_positions(self):
        return self.args.max_positions

    def forward(self, ids, features_only=False, **_):
        encoder, is_padding = getattr(self, NAMES["encoder"]), ids == self.pad
        body, head = encoder["sentence_encoder"], encoder["lm_head"]
        x = body["layernorm_embedding"](body["embed_tokens"](ids) + body["embed_positions"](ids))
        states = [x.transpose(0, 1)]
        for layer in body["layers"]:
            update = attend(layer["self_attn"], x, is_padding, self.args.encoder_attention_heads)
            x = layer["self_attn_layer_norm"](x + update)
            x = layer["final_layer_norm"](x + layer["fc2"](functional.gelu(layer["fc1"](x))))
            states.append(x.transpose(0, 1))
        if not features_only:
            x = head["layer_norm"](functional.gelu(head["dense"](x)))
            x = functional.linear(x, head.weight) + head.bias
        return x, {"inner_states": states}


@register_model_architecture("lab", "lab_small")
def lab_small(args):
    pass
