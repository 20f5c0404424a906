"""The weights of the Model Garden's BERT, under the names that its releases have given them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.mapping.operations import Operation, in_turn, reshape, transpose
from hubport.mapping.rules import Rules, drop, move, under

WIDTH, INNER = "hidden_size", "intermediate_size"

WORDS = "word_embeddings/embeddings"
POSITIONS = "position_embedding/embeddings|embedding_postprocessor/position_embeddings"
TYPES = "type_embeddings/embeddings|embedding_postprocessor/type_embeddings"
POOLER = "pooler_transform"
LM_HEAD = "cls/predictions"
ANY_LOGITS, SENTENCE_LOGITS = "predictions/transform/logits", "sentence_prediction/logits"
LOGITS = f"{ANY_LOGITS}|{SENTENCE_LOGITS}"

_LAYER = re.compile(r"(?:^|/)layer_(\d+)/self_attention_layer_norm/gamma$")


def layer_count(names: Mapping[str, Tensor]) -> int:
    return len({found[1] for name in names if (found := _LAYER.search(name))})


@dataclass(frozen=True)
class Weights:
    """Finds a variable by the end of its name. `|` separates the spellings of different years."""

    tensors: Mapping[str, Tensor]

    def name(self, spellings: str, leaf: str = "") -> str:
        """The stored name, or else the current spelling, which is then reported as missing."""
        endings = [f"/{spelling}{leaf}" for spelling in spellings.split("|")]
        found = (name for name in self.tensors if f"/{name}".endswith(tuple(endings)))
        # The name of an optimizer's slot can end in that of its variable.
        return min(found, key=len, default=endings[0][1:])

    def has(self, spellings: str, leaf: str = "") -> bool:
        return self.name(spellings, leaf) in self.tensors

    def shape(self, spellings: str, leaf: str = "") -> tuple[int, ...]:
        """Of a table or a kernel."""
        if (name := self.name(spellings, leaf)) not in self.tensors:
            raise SourceError(f"missing from the checkpoint: {name}")
        if len(shape := self.tensors[name].shape) < 2:
            raise SourceError(f"{name} has shape {shape}, and should have two axes or more")
        return shape

    def encoder(self, width: int) -> Rules:
        embeddings: Rules = [
            move(self.name(WORDS), "word_embeddings.weight", shape=("vocab_size", WIDTH)),
            move(
                self.name(POSITIONS),
                "position_embeddings.weight",
                shape=("max_position_embeddings", WIDTH),
            ),
            move(
                self.name(TYPES), "token_type_embeddings.weight", shape=("type_vocab_size", WIDTH)
            ),
            self._norm("embeddings/layer_norm|embedding_postprocessor/layer_norm", "LayerNorm"),
        ]
        return [
            under("", "embeddings", embeddings),
            *(
                under("", f"encoder.layer.{n}", self._layer(f"layer_{n}", width))
                for n in range(layer_count(self.tensors))
            ),
        ]

    def pooler(self) -> Rules:
        return self.dense(POOLER, "pooler.dense", WIDTH, WIDTH)

    def lm_head(self) -> Rules:
        head: Rules = [
            self.dense(f"{LM_HEAD}/transform/dense", "transform.dense", WIDTH, WIDTH),
            self._norm(f"{LM_HEAD}/transform/LayerNorm", "transform.LayerNorm"),
            move(self.name(f"{LM_HEAD}/output_bias/bias"), "bias", shape=("vocab_size",)),
        ]
        return under("", "cls.predictions", head)

    def dense(
        self,
        source: str,
        target: str,
        inputs: int | str,
        outputs: int | str,
        as_matrix: Operation | None = None,
    ) -> Rules:
        kernel = in_turn(as_matrix, transpose) if as_matrix else transpose
        return [
            move(self.name(source, "/kernel"), f"{target}.weight", kernel, shape=(outputs, inputs)),
            move(self.name(source, "/bias"), f"{target}.bias", reshape(-1), shape=(outputs,)),
        ]

    def _layer(self, layer: str, width: int) -> Rules:
        # A kernel is (width, heads, head size) on the way in, and the reverse on the way out.
        spread, gathered = reshape(width, -1), reshape(-1, width)
        attention = f"{layer}/self_attention"
        output = (
            f"{attention}/attention_output|{attention}_output|{attention}/self_attention_output"
        )
        return [
            *(
                self.dense(f"{attention}/{part}", f"attention.self.{part}", WIDTH, WIDTH, spread)
                for part in ("query", "key", "value")
            ),
            self.dense(output, "attention.output.dense", WIDTH, WIDTH, gathered),
            self._norm(f"{attention}_layer_norm", "attention.output.LayerNorm"),
            self.dense(f"{layer}/intermediate", "intermediate.dense", WIDTH, INNER),
            self.dense(f"{layer}/output", "output.dense", INNER, WIDTH),
            self._norm(f"{layer}/output_layer_norm", "output.LayerNorm"),
        ]

    def _norm(self, source: str, target: str) -> Rules:
        return [
            move(self.name(source, "/gamma"), f"{target}.weight", shape=(WIDTH,)),
            move(self.name(source, "/beta"), f"{target}.bias", shape=(WIDTH,)),
        ]


def unused_parts(task: str) -> Rules:
    """Whatever of these no other rule takes."""
    scopes = {
        "language model head": LM_HEAD,
        "next-sentence head": "next_sentence",
        "task head": LOGITS,
        "pooler": POOLER,
    }
    return [
        drop(f"*{scope}/*", because=f"{part}, unused in {task}")
        for part, spellings in scopes.items()
        for scope in spellings.split("|")
    ]
