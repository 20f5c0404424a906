"""ELECTRA: the discriminator, the generator, or a fine-tuned discriminator."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import bert
from hubport.sdk.tf1 import GENERATOR, Tf1Checkpoint, heads, layers, layouts, within
from hubport.sdk.tf1.layers import dense, scoped
from hubport.sdk.tf1.model import Tf1Model, assemble

from .tasks import fine_tuned
from .towers import DISCRIMINATOR_HEAD, GENERATOR_HEAD, TASKS, Tower

MODEL = Tf1Model("ELECTRA", bert.ELECTRA, f"{__name__}.reference")

HEAD_SIZE = 64
REPLACED_TOKENS = scoped(
    DISCRIMINATOR_HEAD, "detector", dense("dense", "dense"), dense("dense_1", "logits")
)
LAYOUT = {
    **layouts.encoder("electra"),
    "widening": layouts.dense("electra/embeddings_project"),
    "detector.dense": layouts.dense(f"{DISCRIMINATOR_HEAD}/dense"),
    "detector.logits": layouts.dense(f"{DISCRIMINATOR_HEAD}/dense_1"),
    "logits": layouts.dense(TASKS + "/{head}/dense"),
    **{f"generator.{place}": names for place, names in layouts.encoder(GENERATOR).items()},
    "generator.widening": layouts.dense(f"{GENERATOR}/embeddings_project"),
    "lm.dense": layouts.dense(f"{GENERATOR_HEAD}/dense"),
    "lm.norm": layouts.norm(f"{GENERATOR_HEAD}/LayerNorm"),
    "lm.bias": [f"{GENERATOR_HEAD}/output_bias"],
}


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    widening = within(checkpoint.tower, "embeddings_project")
    marks = ("electra", GENERATOR, GENERATOR_HEAD, DISCRIMINATOR_HEAD, TASKS, widening)
    has_layers = checkpoint.has("*encoder/layer_*/attention/*")
    return has_layers and any(checkpoint.has(f"{scope}/*") for scope in marks)


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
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
    return assemble(checkpoint, config, MODEL, encoder, head, leftovers)


FAMILY = MODEL.family("electra", _matches, _plan, refines=("bert",), layout=LAYOUT)
