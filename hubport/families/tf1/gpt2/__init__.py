"""GPT-2, as OpenAI released it."""

from hubport.sdk import Conversion, Draft
from hubport.sdk.architectures import gpt2
from hubport.sdk.rules import Rules, move, repeat, reshape
from hubport.sdk.tf1 import Tf1Checkpoint, heads, layers, vocabulary, within
from hubport.sdk.tf1.config import Config, Stated
from hubport.sdk.tf1.layers import scoped
from hubport.sdk.tf1.model import Encoder, Tf1Model, assemble, require_one_part

MODEL = Tf1Model("GPT-2", gpt2.GPT2, f"{__name__}.reference", vocabulary.byte_pairs, "n_positions")

RELEASED_VOCABULARY = 50257


def _matches(checkpoint: Tf1Checkpoint) -> bool:
    return checkpoint.has(within(checkpoint.tower, "h[0-9]*/attn/c_attn/*"))


def _plan(checkpoint: Tf1Checkpoint, draft: Draft) -> Conversion:
    require_one_part(checkpoint)
    config, tower = Config.read(draft, hparams=_translate), checkpoint.tower
    words = within(tower, "wte")
    _record_sizes(checkpoint, config)
    width, inner = config[gpt2.WIDTH], config["n_inner"]
    layer: Rules = [
        _norm("ln_1"),
        _convolution("attn/c_attn", 3 * width),
        _convolution("attn/c_proj", width),
        _norm("ln_2"),
        _convolution("mlp/c_fc", inner),
        _convolution("mlp/c_proj", width),
    ]
    encoder = scoped(
        tower,
        "",
        move("wte", "wte.weight", layers.row_order(checkpoint, config, words)),
        move("wpe", "wpe.weight"),
        repeat(config["n_layer"], "h{n}", "h.{n}", layer, separator="/"),
        _norm("ln_f"),
    )
    untied = layers.untied_output(checkpoint, words)
    head = heads.choose(draft, [heads.Head(heads.CAUSAL_LM, untied)])
    return assemble(checkpoint, config, MODEL, Encoder(tower, words, encoder), head)


def _norm(name: str) -> Rules:
    return [move(f"{name}/g", f"{name}.weight"), move(f"{name}/b", f"{name}.bias")]


def _convolution(name: str, outputs: int) -> Rules:
    """Conv1D kernels are stored as [1, in, out], and transformers keeps them as [in, out]."""
    weight = move("w", "weight", reshape(-1, outputs))
    return scoped(name, name.replace("/", "."), weight, move("b", "bias"))


def _translate(hparams: Stated) -> Stated:
    return {**hparams, "vocab_size": hparams.get("n_vocab"), "n_positions": hparams.get("n_ctx")}


def _record_sizes(checkpoint: Tf1Checkpoint, config: Config) -> None:
    graph, tower = checkpoint.graph, checkpoint.tower
    first = within(tower, "h0")
    rows, width = checkpoint.shape(within(tower, "wte"), rank=2)
    config.from_shapes(
        vocab_size=rows,
        n_embd=width,
        n_positions=checkpoint.shape(within(tower, "wpe"), rank=2)[0],
        n_inner=checkpoint.shape(f"{first}/mlp/c_fc/b", rank=1)[0],
        n_layer=checkpoint.count(within(tower, "h")),
    )
    seen = graph.head_count(f"{first}/attn/c_attn/b", width)
    config.count("n_head", seen, what="the number of attention heads", dividing=width)
    seen_activation = graph.activation(f"{first}/mlp/c_fc/b")
    config.activation(seen_activation, usual="gelu_new", key="activation_function")
    config.epsilon(graph.epsilon(f"{first}/ln_1/g"), usual=1e-5, key="layer_norm_epsilon")
    # The tokenizer, if there is one, replaces these. transformers' default may have no row.
    end = rows - 1 if rows == RELEASED_VOCABULARY else None
    config.draft.settings.record("assumed", bos_token_id=end, eos_token_id=end)
    for key, role in (("bos_token_id", "starts"), ("eos_token_id", "ends")):
        if (token := config[key]) is not None:
            doubt = f"that a text {role} with the id {token} ({key}), which no vocabulary shows"
            config.draft.hint(key, token, doubt, is_needed=not config.draft.recipe.wants_tokenizer)


FAMILY = MODEL.family("gpt2", _matches, _plan)
