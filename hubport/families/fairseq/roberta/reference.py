"""RoBERTa and XLM-R in the real fairseq, tokenized as its hub interface tokenizes."""

from __future__ import annotations

import argparse
from typing import Any

import torch

from hubport.reference.workers import devices, disclosures, text_batches
from hubport.reference.workers.fairseq import setup, stacks
from hubport.reference.workers.fairseq.symbols import MASK, Symbols, load_dictionary
from hubport.reference.workers.kit import Batch, Digest, Output, Probe, Recording, as_array, serve
from hubport.reference.workers.wire import SentenceEncoderRequest

_SENTENCE_TASKS = ("sentence_prediction", "sentence_ranking")
_MASKING_TASKS = ("masked_lm", "multilingual_masked_lm")
_DROPOUTS = {"hidden_dropout_prob": "dropout", "attention_probs_dropout_prob": "attention_dropout"}


class Roberta:
    def __init__(self, request: SentenceEncoderRequest) -> None:
        self.request = request
        state = setup.load_state(request)
        from fairseq.models.roberta import RobertaHubInterface
        from fairseq.tasks.masked_lm import MaskedLMTask

        # Every RoBERTa task builds the same model; this one needs no data beside the dictionary,
        # to which it adds the mask.
        text = request["text"]
        dictionary = load_dictionary(text["dictionary"], text["rows"] - 1)
        task = MaskedLMTask(argparse.Namespace(seed=1, data=""), dictionary)
        self.symbols = Symbols(dictionary, text, state)
        _take_framing(setup.task_options(state))
        self.model, config = self.load(
            state, task, setup.with_head(state["model"], request["head"])
        )
        setup.settle_sinusoids(self.model)
        dropouts = {key: getattr(config, option, None) for key, option in _DROPOUTS.items()}
        self.config = {
            **{key: rate for key, rate in dropouts.items() if rate is not None},
            "bos_token_id": dictionary.index("<s>"),
            "eos_token_id": dictionary.index("</s>"),
            "pad_token_id": dictionary.pad(),
        }
        if request["task"] == "fill-mask":
            self.config["tie_word_embeddings"] = not getattr(config, "untie_weights_roberta", False)
        if head := request["head"]:
            self.config.update(setup.head_config(state, self.model, head, request["labels"]))
        self.hub = RobertaHubInterface(argparse.Namespace(bpe=None), task, self.model)
        self.hub.bpe = self.symbols.subwords

    def load(self, state: dict[str, Any], task: Any, weights: dict[str, Any]) -> tuple[Any, Any]:
        """The model, and the options that hold its dropout rates."""
        config = setup.model_config(state, {"encoder_attention_heads": "num_attention_heads"})
        optional = "" if self.request["task"] == "fill-mask" else ".lm_head."
        return setup.loaded_model(task, config, weights, optional), config

    def round_weights(self, dtype: str) -> None:
        setup.round_weights(self.model, dtype, stores_positions=True)

    def record(self) -> Recording:
        symbols, length = self.symbols, self.model.max_positions()
        probes, batches = symbols.probes_and_batches(self.request["texts"], self._encode, length)
        return Recording(
            symbols.name,
            probes,
            [self.run(batch) for batch in batches],
            embeddings=self._embeddings(),
            checksums=stacks.layer_checksums(self.model),
            vocabulary=symbols.vocabulary(length) if symbols.has_file else None,
            config=self.config,
        )

    def _embeddings(self) -> dict[str, Digest]:
        """A plug-in has its own names for them. Sinusoids are no such table."""
        modules = [each for each in self.model.modules() if isinstance(each, torch.nn.Embedding)]
        modules.sort(key=lambda each: hasattr(each, "max_positions"))
        dictionary = self.symbols.dictionary
        words = next(each for each in modules if each.num_embeddings == len(dictionary))
        tables = {"word embeddings": Digest.of(as_array(words.weight), dictionary.unk())}
        if positions := next((each for each in modules if each is not words), None):
            tables["position embeddings"] = Digest.of(as_array(positions.weight))
        return tables

    def _encode(self, *texts: str) -> Probe:
        if MASK not in texts[0]:
            pieces = [piece for text in texts for piece in self.hub.bpe.encode(text).split()]
            return Probe(list(texts), self.hub.encode(*texts).tolist(), pieces)
        line = self.symbols.line(texts[0])  # `encode` would split the mask like any text
        ids = self.symbols.ids(f"<s> {line} </s>", append_eos=False)
        return Probe(list(texts), ids.tolist(), line.split())

    def run(self, batch: text_batches.TokenBatch, **options: Any) -> Batch:
        ids, encoder = devices.tensor(batch.ids, self.model), getattr(self.model, "encoder", None)
        features, extra = self.model(ids, features_only=True, return_all_hiddens=True, **options)
        outputs = stacks.hidden_states(extra["inner_states"], features, batch.mask)
        if self.request["task"] == "fill-mask" and hasattr(encoder, "output_layer"):
            outputs["logits"] = stacks.sampled_logits(encoder, features, batch.mask)
        elif self.request["task"] == "fill-mask":  # a plug-in's own class
            sample = text_batches.sample_of(batch.mask, stacks.LOGIT_POSITIONS)
            logits = self.model(ids)[0][devices.tensor(sample, self.model)]
            outputs["logits"] = Output.sampled(logits, sample, batch.mask)
        elif self.request["head"]:
            head = self.model.classification_heads[self.request["head"]]
            outputs["logits"] = Output.of(head(features))
        return Batch(batch.inputs, outputs, batch.probes)


def _take_framing(options: dict[str, Any]) -> None:
    """The hub interface frames every text as `<s> A </s></s> B </s>`, whatever training did."""
    if options["task"] in _SENTENCE_TASKS:
        for option, symbol in (("init_token", 0), ("separator_token", 2)):
            if options.get(option) != symbol:
                disclosures.hint(option)
    elif options["task"] not in _MASKING_TASKS:
        disclosures.hint("task")


if __name__ == "__main__":
    serve(devices.on_device(Roberta))
