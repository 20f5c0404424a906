"""ELECTRA: the discriminator, the generator, or a fine-tuned discriminator."""

from hubport.architectures.bert import ELECTRA
from hubport.origins.conversion import Conversion, Draft
from hubport.origins.tensorflow.tf1 import heads, layers
from hubport.origins.tensorflow.tf1.checkpoint import GENERATOR, Checkpoint, within
from hubport.origins.tensorflow.tf1.electra_tasks import fine_tuned
from hubport.origins.tensorflow.tf1.layers import dense, scoped
from hubport.origins.tensorflow.tf1.model import ModelClasses, assemble
from hubport.origins.tensorflow.tf1.towers import (
    DISCRIMINATOR_HEAD,
    GENERATOR_HEAD,
    TASKS,
    Tower,
)

NAME = "ELECTRA"
LAYOUT = ModelClasses(NAME, ELECTRA)

HEAD_SIZE = 64
REPLACED_TOKENS = scoped(
    DISCRIMINATOR_HEAD, "detector", dense("dense", "dense"), dense("dense_1", "logits")
)


def recognises(checkpoint: Checkpoint) -> bool:
    widening = within(checkpoint.tower, "embeddings_project")
    marks = ("electra", GENERATOR, GENERATOR_HEAD, DISCRIMINATOR_HEAD, TASKS, widening)
    has_layers = checkpoint.has("*encoder/layer_*/attention/*")
    return has_layers and any(checkpoint.has(f"{scope}/*") for scope in marks)


def plan(checkpoint: Checkpoint, draft: Draft) -> Conversion:
    tower = Tower.chosen(checkpoint)
    config = tower.read_config(draft, head_size=HEAD_SIZE)
    tower.record_sizes(config, feed_forward="dense")
    layers.record_head_count(checkpoint, config, f"{tower.first_layer}/attention/self/query/bias")
    encoder = tower.encoder(config, layers.LAYER)

    offered, inexpressible = fine_tuned(tower, config)
    if not tower.is_generator and checkpoint.has(f"{DISCRIMINATOR_HEAD}/*"):
        offered.append(heads.Head(heads.DISCRIMINATOR, REPLACED_TOKENS))
    head = heads.choose(draft, offered + tower.masked_lm(config))
    leftovers = [inexpressible, tower.leftovers(head)]
    return assemble(checkpoint, config, LAYOUT, encoder, head, leftovers)
