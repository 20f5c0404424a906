"""The BERT of TF Hub and the Model Garden: its SavedModel, or else a forward pass in its place."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from hubport.reference.workers import disclosures, text_batches
from hubport.reference.workers.keras.edited import EditedVariables
from hubport.reference.workers.keras.objects import StoredVariables
from hubport.reference.workers.keras.saved_bert import SavedBert
from hubport.reference.workers.kit import Batch, Digest, Output, Recording, RefusedError, serve
from hubport.reference.workers.tensorflow import text_inputs
from hubport.reference.workers.tensorflow.preprocessing import SavedWordPiece
from hubport.reference.workers.tensorflow.saved_models import layer_norm_epsilons
from hubport.reference.workers.tf1 import attend, tf
from hubport.reference.workers.tf1.config import CASING, EPSILON, HEADS, Config, read_files
from hubport.reference.workers.tf1.heads import classifies_texts, finds_spans, problem_type
from hubport.reference.workers.wire import File, TensorFlowRequest

LOGIT_POSITIONS = 48
"""At how many positions of a batch the logits over the vocabulary are recorded."""

WORDS = "word_embeddings/embeddings"
POSITIONS = "position_embedding/embeddings"
TYPES = "type_embeddings/embeddings"
SENTENCE_LOGITS = "sentence_prediction/logits"
ANY_LOGITS = "predictions/transform/logits"
"""The layer of a tagger, of a span labeler, and of older classifiers of texts."""

_TABLES = {text_inputs.WORDS: WORDS, text_inputs.POSITIONS: POSITIONS, text_inputs.TYPES: TYPES}
_FORMER_NAMES = {
    "embedding_postprocessor/position_embeddings": POSITIONS,
    "embedding_postprocessor/type_embeddings": TYPES,
    "embedding_postprocessor/": "embeddings/",
    "self_attention/self_attention_output": "self_attention/attention_output",
    "self_attention_output": "self_attention/attention_output",
}


class ModelGardenRequest(TensorFlowRequest):
    saved_model: File | None
    """The folder of a TF2 SavedModel, whose graph then runs."""
    part: Sequence[str]
    """The attributes that lead to the model, in a checkpoint that holds several."""


class Bert:
    def __init__(self, request: ModelGardenRequest) -> None:
        self._head = request["head"]
        self._variables = variables = Variables(request["prefix"], request["part"])
        rows = {name: variables.weight(table).shape[0] for name, table in _TABLES.items()}
        width, *per_head = variables.weight("layer_0/self_attention/query/kernel").shape
        files = [{CASING: variables.flag(CASING)}, *read_files(request["configs"]).values()]
        self._config = Config(files, width)
        if len(per_head) == 2:
            self._config.shown[HEADS] = per_head[0]
        self._model: SavedBert | ForwardPass
        if folder := request["saved_model"]:
            self._model = SavedBert(folder, self._head)
            if len(epsilons := layer_norm_epsilons(folder)) == 1:
                self._config.shown[EPSILON] = epsilons.pop()
        else:
            self._model = ForwardPass(variables, self._config, self._head)
        texts = request["texts"]
        self._compares_ids = True
        if isinstance(self._model, SavedBert) and self._model.has_tokenizer:
            described: Any = request["tokenizer"] or disclosures.hint("tokenizer")
            self._compares_ids = described is not None
            vocab = described["vocab"] if described else self._model.vocabulary()
            tokenizer: Any = SavedWordPiece(self._model.root, vocab)
            texts = [text for text in texts if len(text) == 1]  # the model takes no pairs
        else:
            tokenizer = self._config.tokenizer(request)
        self._text = text_inputs.TextInputs(tokenizer, texts, rows)

    def round_weights(self, dtype: str) -> None:
        self._variables.round_to = dtype
        if isinstance(self._model, SavedBert):
            self._model.round_weights(dtype)

    def record(self) -> Recording:
        length = self._model.fixed_length or self._text.max_length
        probes = self._text.probes(length)
        batches = self._text.batches(probes, length)
        results = [self._run(each, [probes[n].text[0] for n in each.probes]) for each in batches]
        recording = Recording(self._model.name, probes if self._compares_ids else [], results)
        recording.embeddings = {
            name: Digest.of(self._variables.weight(table).numpy())
            for name, table in _TABLES.items()
        }
        tokenizer = self._text.tokenizer if self._compares_ids else None
        recording.config = self._config.unseen_in_outputs(tokenizer)
        if tokenizer:
            recording.vocabulary = tokenizer.vocabulary(self._text.max_length)
        if classifies_texts(recording.batches):  # a TF2 checkpoint does not keep its loss
            recording.config["problem_type"] = problem_type(self._model.ending)
        return recording

    def _run(self, batch: text_batches.TokenBatch, texts: list[str]) -> Batch:
        if length := self._model.fixed_length:
            margin = ((0, 0), (0, length - batch.ids.shape[1]))
            ids = np.pad(batch.ids, margin, constant_values=self._text.pad)
            batch = text_batches.TokenBatch(ids, np.pad(batch.mask, margin), batch.probes)
        inputs = self._text.arrays(batch)
        results = self._model(batch.ids, batch.mask, inputs["token_type_ids"], texts)
        is_pair = "logits" in results and results["logits"].shape == (*batch.ids.shape, 2)
        if is_pair and finds_spans(use=None):
            both = results.pop("logits")
            results.update(start_logits=both[..., 0], end_logits=both[..., 1])
        outputs = {
            name: self._kept(name, each.numpy(), batch.mask) for name, each in results.items()
        }
        return Batch(inputs, outputs, batch.probes if self._compares_ids else [])

    def _kept(self, name: str, values: Any, mask: Any) -> Output:
        if values.ndim != 3:
            return Output.of(values)
        is_wide = name == "logits" and self._head == "masked-lm"
        return Output.of(values, text_batches.sample_of(mask, LOGIT_POSITIONS) if is_wide else mask)


class ForwardPass:
    name = (
        f"hubport's own forward pass of the Model Garden's BERT in TensorFlow {tf.__version__} "
        "(the checkpoint has no graph that hubport runs)"
    )
    fixed_length = ending = None

    def __init__(self, variables: Variables, config: Config, head: str) -> None:
        if config.value("norm_first", lambda flag: isinstance(flag, bool)):
            raise RefusedError("the reference has no layers that normalise first")
        self._config = config
        self._head = head
        self._activation = config.activation()
        self._weight, self._has = variables.weight, variables.has
        disclosures.patch("the Model Garden's forward pass is reimplemented")

    def __call__(self, ids: Any, mask: Any, types: Any, texts: list[str]) -> dict[str, Any]:
        words = self._weight(WORDS)
        state = tf.gather(words, ids) + self._weight(POSITIONS)[: ids.shape[1]]
        state += tf.gather(self._weight(TYPES), types)
        states = [self._norm("embeddings/layer_norm", state)]
        while self._has(f"layer_{len(states) - 1}/output/kernel"):
            states.append(self._layer(f"layer_{len(states) - 1}", states[-1], mask))
        outputs = {f"hidden_states.{n}": each for n, each in enumerate(states)}

        state = states[-1]
        if self._head == "masked-lm":
            state = self._activation(self._dense("cls/predictions/transform/dense", state))
            state = self._norm("cls/predictions/transform/LayerNorm", state)
            bias = self._weight("cls/predictions/output_bias/bias")
            outputs["logits"] = tf.matmul(state, words, transpose_b=True) + bias
        elif self._head == "linear":
            outputs["logits"] = self._linear_head(state)
        elif self._has("pooler_transform/kernel"):
            outputs["pooler_output"] = self._pooled(state)
        return outputs

    def _linear_head(self, state: Any) -> Any:
        usual = SENTENCE_LOGITS if self._has(f"{SENTENCE_LOGITS}/kernel") else ANY_LOGITS
        layer = disclosures.hint("head_layer", default=usual)
        pooler = f"{layer.rpartition('/')[0]}/pooler_dense"
        if self._has(f"{pooler}/kernel"):
            disclosures.assume(f"that {pooler} applies tanh to the first token, as is the default")
            return self._dense(layer, self._pooled(state, pooler))
        is_pooled = layer == SENTENCE_LOGITS or disclosures.hint("task") == "text-classification"
        return self._dense(layer, self._pooled(state) if is_pooled else state)

    def _pooled(self, state: Any, pooler: str = "pooler_transform") -> Any:
        return tf.tanh(self._dense(pooler, state[:, 0]))

    def _layer(self, layer: str, state: Any, mask: Any) -> Any:
        attended = self._attention(f"{layer}/self_attention", state, mask)
        state = self._norm(f"{layer}/self_attention_layer_norm", state + attended)
        inner = self._activation(self._dense(f"{layer}/intermediate", state))
        output = self._dense(f"{layer}/output", inner)
        return self._norm(f"{layer}/output_layer_norm", state + output)

    def _attention(self, scope: str, state: Any, mask: Any) -> Any:
        projected = [self._dense(f"{scope}/{part}", state) for part in ("query", "key", "value")]
        penalty = -1e9 * tf.cast(1 - mask, tf.float32)[:, None, None]
        context = attend(projected, self._config.head_count(), penalty)
        return self._dense(f"{scope}/attention_output", context)

    def _dense(self, scope: str, state: Any) -> Any:
        """Attention's kernels and biases may have an axis for the heads, which is flattened."""
        kernel = tf.reshape(self._weight(f"{scope}/kernel"), [state.shape[-1], -1])
        return tf.matmul(state, kernel) + tf.reshape(self._weight(f"{scope}/bias"), [-1])

    def _norm(self, scope: str, state: Any) -> Any:
        mean, variance = tf.nn.moments(state, [-1], keepdims=True)
        beta, gamma = self._weight(f"{scope}/beta"), self._weight(f"{scope}/gamma")
        epsilon = self._config.epsilon()
        return tf.nn.batch_normalization(state, mean, variance, beta, gamma, epsilon)


class Variables:
    """Finds each by the end of the name that the Model Garden gives it today."""

    def __init__(self, prefix: File, part: Sequence[str]) -> None:
        self._stored = EditedVariables(StoredVariables(prefix, part))
        self._keys = {_current(name): key for name, key in self._stored.keys}
        self.round_to = "float32"

    def has(self, ending: str) -> bool:
        return self._key(ending) is not None

    def weight(self, ending: str) -> Any:
        if (key := self._key(ending)) is None:
            raise RefusedError(f"TensorFlow finds no variable {ending} in the checkpoint")
        return tf.cast(tf.cast(self._stored.read(key), self.round_to), tf.float32)

    def flag(self, attribute: str) -> bool | None:
        """A switch that the saved object holds, such as `do_lower_case`."""
        keys = (key for _, key in self._stored.keys if key.partition("/.")[0] == attribute)
        return next((bool(self._stored.read(key)) for key in keys), None)

    def _key(self, ending: str) -> str | None:
        names = [name for name in self._keys if f"/{name}".endswith(f"/{ending}")]
        return self._keys[min(names, key=len)] if names else None


def _current(name: str) -> str:
    for former, current in _FORMER_NAMES.items():
        name = name.replace(former, current)
    return name


if __name__ == "__main__":
    serve(Bert)
