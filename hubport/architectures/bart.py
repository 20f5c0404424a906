"""BART's stack of layers, in the classes that share it. The roles are BART's own names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hubport.architectures.architecture import CAUSAL_LM, CLASSIFIER, SEQ2SEQ, Architecture, Config
from hubport.mapping.rules import Rules, linear, move, norm, repeat, under

WIDTH, LENGTH = "d_model", "max_position_embeddings"
PROJECTIONS = ("q_proj", "k_proj", "v_proj", "out_proj")


@dataclass(frozen=True)
class Seq2SeqClass:
    model_type: str
    class_prefix: str
    is_pre_norm: bool = False
    has_embedding_norm: bool = False
    first_position_row: int | None = 2
    """None where the class computes its sinusoids, and stores no table."""
    has_output_bias: bool = True
    closing_norm: str = "layer_norm"
    encoder_projections: tuple[str, ...] = PROJECTIONS
    generator: str = "ForConditionalGeneration"

    @cached_property
    def architecture(self) -> Architecture:
        return Architecture(
            self.model_type,
            self.class_prefix,
            "model",
            self._body,
            self._heads,
            class_suffixes={SEQ2SEQ: self.generator},
        )

    def _body(self, config: Config) -> Rules:
        inputs, outputs = self._vocabularies
        has_shared = self is not FSMT
        if self is MARIAN:
            has_shared = config["share_encoder_decoder_embeddings"]
        is_one_table = has_shared and config["tie_word_embeddings"]
        if has_shared:
            yield _weight("shared", inputs, WIDTH)
        for side, rows in (("encoder", inputs), ("decoder", outputs)):
            table = [] if is_one_table else _weight("embed_tokens", rows, WIDTH)
            yield under(side, side, [table, self.stack(config, side)])
        if self is FSMT:  # its output layer belongs to the decoder
            yield _output(config, outputs, WIDTH, "decoder.output_projection")

    def stack(self, config: Config, side: str) -> Rules:
        if self.first_position_row is not None:
            yield _weight("embed_positions", config[LENGTH] + self.first_position_row, WIDTH)
        if self.has_embedding_norm:
            yield norm("layernorm_embedding", "layernorm_embedding", WIDTH)
        if self.is_pre_norm:
            yield norm("layer_norm", self.closing_norm, WIDTH)
        if side == "encoder":
            attention = _attention("self_attn", WIDTH, self.encoder_projections)
        else:
            attention = [_attention("self_attn", WIDTH), _attention("encoder_attn", WIDTH)]
        yield _layers(config[f"{side}_layers"], attention, WIDTH, f"{side}_ffn_dim")

    def _heads(self, config: Config, labels: int) -> dict[str, Rules]:
        _, outputs = self._vocabularies
        bias = move("final_logits_bias", "final_logits_bias", shape=(1, outputs))
        generator: Rules = [
            [] if self is FSMT else _output(config, outputs, WIDTH),
            bias if self.has_output_bias else [],
        ]
        if self not in (BART, MBART):
            return {SEQ2SEQ: generator}
        head = linear("dense", "dense", WIDTH, WIDTH), linear("out_proj", "out_proj", WIDTH, labels)
        return {SEQ2SEQ: generator, CLASSIFIER: under("classifier", "classification_head", head)}

    @property
    def _vocabularies(self) -> tuple[str, str]:
        """The config keys for the numbers of inputs and outputs."""
        if self is FSMT:
            return "src_vocab_size", "tgt_vocab_size"
        return "vocab_size", "decoder_vocab_size" if self is MARIAN else "vocab_size"


BART = Seq2SeqClass("bart", "Bart", has_embedding_norm=True)
MBART = Seq2SeqClass("mbart", "MBart", is_pre_norm=True, has_embedding_norm=True)
FSMT = Seq2SeqClass("fsmt", "FSMT", has_output_bias=False)
MARIAN = Seq2SeqClass("marian", "Marian", first_position_row=0, generator="MTModel")
M2M100 = Seq2SeqClass(
    "m2m_100", "M2M100", is_pre_norm=True, first_position_row=None, has_output_bias=False
)
BLENDERBOT = Seq2SeqClass("blenderbot", "Blenderbot", is_pre_norm=True, first_position_row=0)
PEGASUS = Seq2SeqClass("pegasus", "Pegasus", is_pre_norm=True, first_position_row=0)
BIGBIRD_PEGASUS = Seq2SeqClass(
    "bigbird_pegasus",
    "BigBirdPegasus",
    is_pre_norm=True,
    first_position_row=0,
    closing_norm="layernorm_embedding",
    encoder_projections=("self.query", "self.key", "self.value", "output"),
)


def _xglm_body(config: Config) -> Rules:
    yield _weight("embed_tokens", "vocab_size", WIDTH)
    yield _layers(config["num_layers"], _attention("self_attn", WIDTH), WIDTH, "ffn_dim")
    yield norm("layer_norm", "layer_norm", WIDTH)


def _opt_decoder(config: Config) -> Rules:
    width, outer = "hidden_size", "word_embed_proj_dim"
    yield _weight("embed_tokens", "vocab_size", outer)
    yield _weight("embed_positions", config[LENGTH] + 2, width)
    yield _layers(config["num_hidden_layers"], _attention("self_attn", width), width, "ffn_dim")
    if config["do_layer_norm_before"] and not config["_remove_final_layer_norm"]:
        yield norm("layer_norm", "final_layer_norm", width)
    if config[outer] != config[width]:
        yield [_weight("project_in", width, outer), _weight("project_out", outer, width)]


def _biogpt_body(config: Config) -> Rules:
    width, inner = "hidden_size", "intermediate_size"
    yield _weight("embed_tokens", "vocab_size", width)
    yield _weight("embed_positions", config[LENGTH] + 2, width)
    yield _layers(config["num_hidden_layers"], _attention("self_attn", width), width, inner)
    yield norm("layer_norm", "layer_norm", width)


BIOGPT = Architecture(
    "biogpt",
    "BioGpt",
    "biogpt",
    _biogpt_body,
    lambda config, _: {
        CAUSAL_LM: _output(config, "vocab_size", "hidden_size", "output_projection")
    },
)
XGLM = Architecture(
    "xglm",
    "XGLM",
    "model",
    _xglm_body,
    lambda config, _: {CAUSAL_LM: _output(config, "vocab_size", WIDTH)},
)
OPT = Architecture(
    "opt",
    "OPT",
    "model",
    lambda config: under("", "decoder", _opt_decoder(config)),
    lambda config, _: {CAUSAL_LM: _output(config, "vocab_size", "word_embed_proj_dim")},
)


def _attention(scope: str, width: str, names: Sequence[str] = PROJECTIONS) -> Rules:
    pairs = zip(PROJECTIONS, names, strict=True)
    projections = under(scope, scope, [linear(role, name, width, width) for role, name in pairs])
    return [projections, norm(f"{scope}_layer_norm", f"{scope}_layer_norm", width)]


def _layers(count: int, attention: Rules, width: str, inner: str) -> Rules:
    feed_forward = [linear("fc1", "fc1", width, inner), linear("fc2", "fc2", inner, width)]
    layer = [attention, feed_forward, norm("final_layer_norm", "final_layer_norm", width)]
    return repeat(count, "layers.{n}", "layers.{n}", layer)


def _output(config: Config, rows: str, width: str, name: str = "lm_head") -> Rules:
    untied = move("untied.weight", f"{name}.weight", shape=(rows, width))
    return [] if config["tie_word_embeddings"] else [untied]


def _weight(module: str, *shape: int | str) -> Rules:
    return [move(f"{module}.weight", f"{module}.weight", shape=shape)]
