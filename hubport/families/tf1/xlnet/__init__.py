"""XLNet, as its authors' pretraining and fine-tuning scripts save it."""

from dataclasses import replace

from hubport.sdk import Conversion, Draft, SourceError, Tensor
from hubport.sdk.architectures import xlnet
from hubport.sdk.rules import Operation, Rules, constant, fill, move, repeat, reshape, row_range
from hubport.sdk.tf1 import Graph, Tf1Checkpoint, vocabulary, within
from hubport.sdk.tf1.config import Config
from hubport.sdk.tf1.layers import dense, norm, scoped
from hubport.sdk.tf1.model import Encoder, Tf1Model, assemble

from .tasks import UNUSED_HEADS, choose_head

MODEL = Tf1Model("XLNet", xlnet.XLNET, f"{__name__}.reference", vocabulary.xlnet_pieces, None)

WORDS, MASK = "word_embedding/lookup_table", "mask_emb/mask_emb"
LAYER: Rules = [
    [move(f"rel_attn/{name}/kernel", f"rel_attn.{name}") for name in xlnet.PROJECTIONS],
    norm("rel_attn/LayerNorm", "rel_attn.layer_norm"),
    dense("ff/layer_1", "ff.layer_1"),
    dense("ff/layer_2", "ff.layer_2"),
    norm("ff/LayerNorm", "ff.layer_norm"),
]


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    """Transformer-XL has `rel_attn` too, with one kernel for queries, keys and values."""
    return checkpoint.has(within(checkpoint.tower, "layer_[0-9]*/rel_attn/q/kernel"))


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    config, tower = _read_config(draft), checkpoint.tower
    _record_sizes(checkpoint, config)
    _record_clamping(checkpoint.graph.graph, draft)
    head = choose_head(checkpoint, draft)
    words = within(tower, WORDS)
    query_stream: Rules = [move(MASK, "mask_emb")]
    if head.kind.task != "text-generation" and not checkpoint.has(within(tower, MASK)):
        zeros = constant((1, 1, config[xlnet.WIDTH]), checkpoint.tensors[words].dtype)
        query_stream = [fill("mask_emb", zeros, because="zeros: only a language model reads it")]
    rules = scoped(
        tower,
        "",
        move(WORDS, "word_embedding.weight"),
        query_stream,
        _outside_layers(checkpoint, config),
        repeat(config["n_layer"], "layer_{n}", "layer.{n}", LAYER, separator="/"),
    )
    return assemble(checkpoint, config, MODEL, Encoder(tower, words, rules), head, UNUSED_HEADS)


def _read_config(draft: Draft) -> Config:
    config = Config.read(draft, also=("xlnet_config.json", "*xlnet*config*.json"))
    files = {name: {"vocab_size": f.get("n_token"), **f} for name, f in config.files.items()}
    return replace(config, files=files)


def _record_sizes(checkpoint: Tf1Checkpoint, config: Config) -> None:
    graph, first = checkpoint.graph, within(checkpoint.tower, "layer_0")
    width, count, size = checkpoint.shape(f"{first}/rel_attn/q/kernel", rank=3)
    if count * size != width:
        raise SourceError(
            f"{count} attention heads of size {size} do not add up to d_model, {width}",
            hint="transformers has no class for such an XLNet, so keep running it in TensorFlow",
        )
    config.from_shapes(
        vocab_size=checkpoint.shape(within(checkpoint.tower, WORDS), rank=2)[0],
        d_model=width,
        n_head=count,
        d_head=size,
        d_inner=checkpoint.shape(f"{first}/ff/layer_1/bias", rank=1)[0],
        n_layer=checkpoint.count(within(checkpoint.tower, "layer_")),
    )
    seen = graph.activation(f"{first}/ff/layer_1/bias")
    config.activation(seen, usual="gelu_new", key="ff_activation")
    config.epsilon(graph.epsilon(f"{first}/ff/LayerNorm/gamma"), usual=1e-12)


def _record_clamping(graph: Graph, draft: Draft) -> None:
    """`--clamp_len` caps the distances between tokens, and only a graph keeps it."""
    limits = (
        limit.value
        for node in graph.nodes.values()
        if node.op in ("Minimum", "ClipByValue") and "transformer/clip_by_value" in node.name
        if (limit := graph.producer(node.inputs[-1])) and limit.value is not None
    )
    has_positions = any(node.op == "Sin" for node in graph.nodes.values())
    draft.settings.record("graph" if has_positions else "assumed", clamp_len=int(next(limits, -1)))
    length = draft.settings["clamp_len"]
    doubt = f"how far apart tokens count at most (clamp_len={length}, where -1 is no limit)"
    draft.hint("clamp_len", length, doubt, is_needed=not has_positions)


def _outside_layers(checkpoint: Tf1Checkpoint, config: Config) -> Rules:
    """These are stacked by layer. Without `untie_r`, all layers share each of the biases."""
    layers = config["n_layer"]
    bias = checkpoint.tensors.get(within(checkpoint.tower, "r_w_bias"))
    is_tied = bias is not None and len(bias.shape) == 2
    if is_tied:
        config.draft.notes.append(
            "The layers share r_w_bias, r_r_bias and r_s_bias, and transformers gives each its own "
            "copy. Further training lets the copies drift apart."
        )

    def of_layer(name: str, n: int) -> Rules:
        target = f"layer.{n}.rel_attn.{name}"
        is_shared = is_tied and name in xlnet.QUERY_BIASES
        return [move(name, target) if is_shared else move(name, target, _unstacked(n, layers))]

    return [of_layer(name, n) for name in (*xlnet.QUERY_BIASES, "seg_embed") for n in range(layers)]


def _unstacked(layer: int, layers: int) -> Operation:
    def select(stack: Tensor) -> Tensor:
        if stack.shape[:1] != (layers,):
            raise SourceError(f"shape {stack.shape} is no stack of {layers} layers")
        return reshape(*stack.shape[1:])(row_range(stack, layer, 1))

    return select


FAMILY = replace(MODEL.family("xlnet", _matches, _plan), page="xlnet.md")
