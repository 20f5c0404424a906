"""Where the graph runner finds GPT-2's parts, and its layers for when no graph runs."""

from __future__ import annotations

from typing import Any, ClassVar

from hubport.reference.workers import disclosures, tf1
from hubport.reference.workers.tensorflow.google_tokenizers import Tokenizer
from hubport.reference.workers.tf1 import POSITIONS, WORDS, attend, heads, tf
from hubport.reference.workers.tf1.config import ACTIVATION, EPSILON, HEADS, WIDTH


class Gpt2(tf1.Forward):
    def _states(self, inputs: dict[str, Any]) -> list[Any]:
        def norm(x: Any, scope: str) -> Any:
            return self._normalised(x) * self._get(f"{scope}/g") + self._get(f"{scope}/b")

        def conv1d(x: Any, scope: str) -> Any:
            kernel = tf.reshape(self._get(f"{scope}/w"), [x.shape[-1], -1])
            return x @ kernel + self._get(f"{scope}/b")

        ids = inputs["input_ids"]
        length, count = ids.shape[1], self._config.head_count()
        penalty = -1e10 * (1 - tf.linalg.band_part(tf.ones([length, length]), -1, 0))
        x = tf.gather(self._table(WORDS), ids) + self._table(POSITIONS)[:length]
        states = []
        for block in self._variables.scopes(self._landmarks.layers):
            states.append(x)
            fused = conv1d(norm(x, f"{block}/ln_1"), f"{block}/attn/c_attn")
            context = attend(tf.split(fused, 3, axis=-1), count, penalty)
            x += conv1d(context, f"{block}/attn/c_proj")
            inner = self._activation(conv1d(norm(x, f"{block}/ln_2"), f"{block}/mlp/c_fc"))
            x += conv1d(inner, f"{block}/mlp/c_proj")
        return [*states, norm(x, "ln_f")]


class Gpt2Config(tf1.Config):
    keys: ClassVar = {
        WIDTH: "n_embd",
        HEADS: "n_head",
        ACTIVATION: "activation_function",
        EPSILON: "layer_norm_epsilon",
    }
    for_training = ()

    def _special_ids(self, tokenizer: Tokenizer | None) -> dict[str, Any]:
        """One token both opens and closes a text."""
        if tokenizer and tokenizer.decode([tokenizer.pad]) == "<|endoftext|>":
            return dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.pad)
        return {key: disclosures.hint(key) for key in ("bos_token_id", "eos_token_id")}


LANDMARKS = tf1.Landmarks(
    tables={WORDS: "wte", POSITIONS: "wpe"},
    layers=r"h\d+",
    layer_norm="ln_1/b",
    final_norm="ln_f/b",
    outputs={"none": {}, "causal-lm": {heads.WORDS: "logits"}},
    forward=Gpt2,
    config=Gpt2Config,
)

if __name__ == "__main__":
    tf1.serve_graph(LANDMARKS)
