"""The weights of the Model Garden's BERT, under the names that its releases have given them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from hubport.sdk import SourceError, Tensor, rules
from hubport.sdk.rules import Operation, Rules

WORDS = "word_embeddings/embeddings"
POSITIONS = "position_embedding/embeddings|embedding_postprocessor/position_embeddings"
TYPES = "type_embeddings/embeddings|embedding_postprocessor/type_embeddings"
EMBEDDING_NORM = "embeddings/layer_norm|embedding_postprocessor/layer_norm"
POOLER = "pooler_transform"
LM_HEAD = "cls/predictions"
ANY_LOGITS, SENTENCE_LOGITS = "predictions/transform/logits", "sentence_prediction/logits"
LOGITS = f"{ANY_LOGITS}|{SENTENCE_LOGITS}"

_LAYER = re.compile(r"(?:^|/)layer_(\d+)/self_attention_layer_norm/gamma$")


def layer_count(names: Iterable[str]) -> int:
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

    def sizes(self) -> dict[str, int]:
        width, inner = self.shape("layer_0/intermediate/kernel")[:2]
        return {
            "vocab_size": self.shape(WORDS)[0],
            "max_position_embeddings": self.shape(POSITIONS)[0],
            "type_vocab_size": self.shape(TYPES)[0],
            "hidden_size": width,
            "intermediate_size": inner,
            "num_hidden_layers": layer_count(self.tensors),
        }

    def encoder(self, width: int) -> Rules:
        yield rules.move(self.name(WORDS), "words.weight")
        yield rules.move(self.name(POSITIONS), "positions.weight")
        yield rules.move(self.name(TYPES), "types.weight")
        yield self._norm(EMBEDDING_NORM, "embedding_norm")
        for n in range(layer_count(self.tensors)):
            yield rules.under("", f"layer.{n}", self._layer(f"layer_{n}", width))

    def lm_head(self) -> Rules:
        return [
            self.dense(f"{LM_HEAD}/transform/dense", "lm.dense"),
            self._norm(f"{LM_HEAD}/transform/LayerNorm", "lm.norm"),
            rules.move(self.name(f"{LM_HEAD}/output_bias/bias"), "lm.bias"),
        ]

    def dense(self, source: str, role: str, as_matrix: Operation = rules.unchanged) -> Rules:
        outputs_first = rules.in_turn(as_matrix, rules.transpose)
        return [
            rules.move(self.name(source, "/kernel"), f"{role}.weight", outputs_first),
            rules.move(self.name(source, "/bias"), f"{role}.bias", rules.reshape(-1)),
        ]

    def _layer(self, layer: str, width: int) -> Rules:
        # A kernel is (width, heads, head size) on the way in, and the reverse on the way out.
        spread, gathered = rules.reshape(width, -1), rules.reshape(-1, width)
        attention = f"{layer}/self_attention"
        output = (
            f"{attention}/attention_output|{attention}_output|{attention}/self_attention_output"
        )
        return [
            [self.dense(f"{attention}/{role}", role, spread) for role in ("query", "key", "value")],
            self.dense(output, "attention_output", gathered),
            self._norm(f"{attention}_layer_norm", "attention_norm"),
            self.dense(f"{layer}/intermediate", "up"),
            self.dense(f"{layer}/output", "down"),
            self._norm(f"{layer}/output_layer_norm", "feed_forward_norm"),
        ]

    def _norm(self, source: str, role: str) -> Rules:
        return [
            rules.move(self.name(source, "/gamma"), f"{role}.weight"),
            rules.move(self.name(source, "/beta"), f"{role}.bias"),
        ]


def unused_parts(task: str) -> Rules:
    """Whatever of these no other rule takes."""
    scopes = {
        "language model head": LM_HEAD,
        "next-sentence head": "next_sentence",
        "task head": f"{LOGITS}|sentence_prediction/pooler_dense",
        "pooler": POOLER,
    }
    return [
        rules.drop(f"*{scope}/*", because=f"{part}, unused in {task}")
        for part, spellings in scopes.items()
        for scope in spellings.split("|")
    ]
