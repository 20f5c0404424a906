"""`transformer_lm` in the real fairseq: on padded batches, and through its generator."""

from __future__ import annotations

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, Sequence

from hubport.reference.workers import devices, disclosures, text_batches
from hubport.reference.workers.fairseq import setup, stacks
from hubport.reference.workers.fairseq.searches import Generator
from hubport.reference.workers.fairseq.symbols import Symbols, load_dictionary
from hubport.reference.workers.kit import Batch, Digest, Probe, Recording, serve
from hubport.reference.workers.wire import FairseqRequest, FairseqVocabulary, File

PROMPTS = 4
MULTILINGUAL_TASK = "multilingual_language_modeling"
PROMPT_TASK = "language_modeling_prompt"


class LanguageModelRequest(FairseqRequest):
    text: FairseqVocabulary
    texts: Sequence[str]
    stores_positions: bool
    """Whether the converted model stores its sinusoids, and so rounds them with its weights."""
    heads_key: str
    """The converted config's key for the number of heads, which is also the key of that hint."""
    config_keys: dict[str, str]
    """The converted config's key for each dropout that it calls otherwise than fairseq does."""


class LanguageModel:
    def __init__(self, request: LanguageModelRequest) -> None:
        self.request = request
        state = self.load_state()
        options, text = setup.task_options(state), request["text"]
        if options["task"] not in ("language_modeling", MULTILINGUAL_TASK):
            options["task"] = disclosures.hint("task")
        adds_bos = bool(options.get("add_bos_token"))
        self.language: str | None = None
        self.tags: list[str] = []
        if adds_bos and options["task"] == MULTILINGUAL_TASK and text["dictionary"]:
            langs = setup.names_in(options.get("langs") or disclosures.hint("langs"))
            default = "en_XX" if "en_XX" in langs else min(langs)
            self.language = setup.language(options, "source_lang", default)
            self.tags = [f"<{language}>" for language in sorted(set(langs))]
            task = _tagged_task(text["dictionary"], ",".join(langs))
        else:
            task_class = setup.import_fairseq().tasks.language_modeling.LanguageModelingTask
            dictionary = load_dictionary(text["dictionary"], text["rows"])
            task = task_class(argparse.Namespace(add_bos_token=adds_bos), dictionary)
        self.before: list[int] = []
        self.after: list[int] = []
        if options["task"] == PROMPT_TASK and text["dictionary"]:
            self._add_prompt(options, task.dictionary)
        self.symbols = Symbols(task.dictionary, text, state, self.tags)
        config = setup.model_config(state, {"decoder_attention_heads": request["heads_key"]})
        # A fork's fused loss, which holds the embedding once more and has no part in inference.
        weights = {k: v for k, v in state["model"].items() if ".mevo_layer." not in k}
        self.model = setup.loaded_model(task, config, weights)
        if request["stores_positions"]:
            setup.settle_sinusoids(self.model)
        told = {"language": self.language} if self.language else {}
        self.generator = Generator(task, self.model, None, **told)
        self.start, _ = self.generator.opening([task.dictionary.unk()])

    def load_state(self) -> dict[str, Any]:
        return setup.load_state(self.request)

    def _add_prompt(self, options: dict[str, Any], dictionary: Any) -> None:
        """BioGPT's task adds a separator if its prompt is a prefix, and then the prompt's words."""
        disclosures.patch("the prompt of BioGPT's task, and the symbols that it adds")
        separator = [options.get("sep_token") or "<seqsep>"] if options.get("prefix") else []
        pattern = options.get("learned_prompt_pattern") or "learned"
        learned = [f"{pattern}{n}" for n in range(1, (options.get("learned_prompt") or 0) + 1)]
        self.tags = separator + learned
        ids = list(map(dictionary.add_symbol, self.tags))
        dictionary.encode_line(options.get("manual_prompt") or "", add_if_not_exist=True)
        if learned:
            self.before, self.after = (ids[1:], ids[:1]) if separator else ([], ids)

    def round_weights(self, dtype: str) -> None:
        setup.round_weights(self.model, dtype, self.request["stores_positions"])

    def record(self) -> Recording:
        symbols, decoder = self.symbols, self.model.decoder
        texts, length = [[text] for text in self.request["texts"]], stacks.probed_length(decoder)
        probes, batches = symbols.probes_and_batches(texts, self._encode, length, len(self.after))
        if probes:
            longest = min(length // 2, text_batches.SHORT_LENGTH)
            prompts = [n for n, probe in enumerate(probes) if 1 < len(probe.ids) <= longest]
            chosen = [prompts[at] for at in text_batches.spread(len(prompts), PROMPTS)]
            chosen = text_batches.prompts_among(
                probes, chosen, min(length, self.generator.longest) // 2
            )
            search = self.generator.continuations([probes[n].ids for n in chosen], chosen)
            vocabulary = symbols.vocabulary(stacks.max_length(decoder), self.tags)
        else:  # the first batch is then the prompt
            ids = [[self.start, symbols.words[0]]]
            batches.insert(0, text_batches.padded(ids, symbols.dictionary.pad(), []))
            search, vocabulary = replace(self.generator.continuations(ids, []), batch=0), None
        return Recording(
            symbols.name,
            probes,
            [self._run(batch) for batch in batches],
            embeddings=self._tables(),
            checksums=stacks.layer_checksums(self.model),
            vocabulary=vocabulary,
            config=self._config(),
            generation_config={**self.generator.settings(), "bos_token_id": self.start},
            searches=[search],
        )

    def _tables(self) -> dict[str, Digest]:
        decoder, stores = self.model.decoder, self.request["stores_positions"]
        words = {"words": decoder.embed_tokens, "output projection": decoder.output_projection}
        return {
            **stacks.word_tables(words, self.symbols.dictionary.unk()),
            **stacks.position_tables({"decoder": decoder}, stores_sinusoids=stores),
        }

    def _config(self) -> dict[str, Any]:
        decoder, words = self.model.decoder, self.symbols.dictionary
        keys = self.request["config_keys"]
        return {
            "bos_token_id": self.start,
            "pad_token_id": words.pad(),
            "eos_token_id": words.eos(),
            "max_position_embeddings": stacks.max_length(decoder),
            "layerdrop": decoder.decoder_layerdrop,
            **{keys.get(key, key): rate for key, rate in stacks.dropouts(decoder).items()},
            **stacks.untied(decoder),
            **({"source_lang": self.language} if self.language else {}),
        }

    def _encode(self, text: str) -> Probe:
        """As the task's `build_dataset_for_inference`, which needs fairseq's compiled parts."""
        disclosures.patch("the symbol that the task puts before a prompt")
        line = self.symbols.line(text)
        ids = self.symbols.ids(line, append_eos=False).tolist()
        return Probe([text], [self.start, *self.before, *ids, *self.after], line.split())

    def _run(self, batch: text_batches.TokenBatch) -> Batch:
        decoder = self.model.decoder
        features, extra = decoder(devices.tensor(batch.ids, self.model), features_only=True)
        outputs = stacks.hidden_states(extra["inner_states"], features, batch.mask)
        outputs["logits"] = stacks.sampled_logits(decoder, features, batch.mask)
        return Batch(batch.inputs, outputs, batch.probes)


def _tagged_task(dictionary: File, langs: str) -> Any:
    """fairseq's task adds a language tag for each folder of its data, so these are made."""
    for language in set(langs.split(",")):
        Path("data", setup.checked_language(language)).mkdir(parents=True)
    shutil.copyfile(dictionary, "data/dict.txt")
    from fairseq.tasks.multilingual_language_modeling import MultilingualLanguageModelingTask

    args = argparse.Namespace(
        data="data", langs=langs, add_bos_token=True, output_dictionary_size=-1
    )
    return MultilingualLanguageModelingTask.setup_task(args)


if __name__ == "__main__":
    serve(devices.on_device(LanguageModel))
