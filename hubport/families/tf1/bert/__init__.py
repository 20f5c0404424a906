"""BERT: pretraining, classifiers of texts and of tokens, SQuAD, or the bare encoder."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Rules, repeat
from hubport.sdk.tf1 import Tf1Checkpoint, layers, layouts, within
from hubport.sdk.tf1.bert_heads import assemble_with_head
from hubport.sdk.tf1.config import LAYERS, Config
from hubport.sdk.tf1.layers import WORDS
from hubport.sdk.tf1.model import Encoder, Tf1Model

MODEL = Tf1Model("BERT", bert.BERT, f"{__name__}.reference")
LAYOUT = {**layouts.encoder("bert"), **layouts.BERT_HEADS}


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    return checkpoint.has(within(checkpoint.tower, "encoder/layer_*/attention/*"))


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    config, tower = Config.read(draft), checkpoint.tower
    words, layer = within(tower, WORDS), within(tower, "encoder/layer_")
    inner_bias, gain = f"{layer}0/intermediate/dense/bias", f"{layer}0/output/LayerNorm/gamma"
    config.from_shapes(
        hidden_size=checkpoint.shape(words, rank=2)[1],
        intermediate_size=checkpoint.shape(inner_bias, rank=1)[0],
        num_hidden_layers=checkpoint.count(layer),
    )
    layers.record_head_count(checkpoint, config, f"{layer}0/attention/self/query/bias")
    layers.record_functions(checkpoint, config, inner_bias, gain, usual_gelu="gelu_new")
    encoder: Rules = [
        layers.embeddings(checkpoint, config, tower),
        repeat(config[LAYERS], layer + "{n}", "layer.{n}", layers.LAYER, separator="/"),
    ]
    return assemble_with_head(checkpoint, config, MODEL, Encoder(tower, words, encoder))


FAMILY = MODEL.family("bert", _matches, _plan, layout=LAYOUT)
