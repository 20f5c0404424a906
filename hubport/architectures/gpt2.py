"""GPT-2, whose roles are its own names."""

from hubport.architectures.architecture import CAUSAL_LM, Architecture, Config
from hubport.mapping.rules import Rules, move, norm, repeat

WIDTH = "n_embd"


def _body(config: Config) -> Rules:
    width, inner = config[WIDTH], config["n_inner"]
    layer = [
        norm("ln_1", "ln_1", WIDTH),
        _conv1d("attn.c_attn", width, 3 * width),
        _conv1d("attn.c_proj", width, width),
        norm("ln_2", "ln_2", WIDTH),
        _conv1d("mlp.c_fc", width, inner),
        _conv1d("mlp.c_proj", inner, width),
    ]
    return [
        move("wte.weight", "wte.weight", shape=("vocab_size", WIDTH)),
        move("wpe.weight", "wpe.weight", shape=("n_positions", WIDTH)),
        repeat(config["n_layer"], "h.{n}", "h.{n}", layer),
        norm("ln_f", "ln_f", WIDTH),
    ]


def _conv1d(name: str, inputs: int, outputs: int) -> Rules:
    """Like a `Linear`, but its weight is [in, out]."""
    shapes = {f"{name}.weight": (inputs, outputs), f"{name}.bias": (outputs,)}
    return [move(tensor, tensor, shape=shape) for tensor, shape in shapes.items()]


def _heads(config: Config, labels: int) -> dict[str, Rules]:
    untied = move("untied.weight", "lm_head.weight", shape=("vocab_size", WIDTH))
    return {CAUSAL_LM: [] if config.get("tie_word_embeddings", True) else [untied]}


GPT2 = Architecture(
    "gpt2", "GPT2", "transformer", _body, _heads, class_suffixes={CAUSAL_LM: "LMHeadModel"}
)
