"""`transformer_lm` in the real fairseq: on padded batches, and through its generator."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path
from typing import Any

import torch

from . import devices, fairseq_setup, text_batches
from .fairseq_symbols import Symbols, load_dictionary
from .recording import Batch, Generation, Output, Probe, Recording
from .serve import RefusedError, Request, serve

GENERATED_TOKENS = 16
PROMPTS = 4


class LanguageModel:
    def __init__(self, request: Request) -> None:
        self.request = request
        state = fairseq_setup.load_state(request["checkpoint"])
        options, text = fairseq_setup.task_options(state), request["text"]
        is_tagged = options["task"] == "multilingual_language_modeling" and text["dictionary"]
        adds_bos = bool(options.get("add_bos_token"))
        self.language: dict[str, str] = {}
        """What the task must be told to generate."""
        if adds_bos and is_tagged:
            self.task = _tagged_task(
                text["dictionary"], ",".join(request["langs"]) or options["langs"]
            )
            self.language = {"language": request["language"]}
            self.start = self.task.dictionary.index(f"<{request['language']}>")
        else:
            self.task = _plain_task(load_dictionary(text["dictionary"], text["rows"]), adds_bos)
            self.start = self.task.dictionary.bos() if adds_bos else self.task.dictionary.eos()
        self.symbols = Symbols(self.task.dictionary, text)
        self.name = fairseq_setup.name_with(self.symbols.subwords)
        config = fairseq_setup.model_config(state, request["unrecorded"])
        # A fork's fused loss, which holds the embedding once more and has no part in inference.
        weights = {k: v for k, v in state["model"].items() if ".mevo_layer." not in k}
        self.model = fairseq_setup.loaded_model(self.task, config, weights)
        if request["stores_positions"]:
            fairseq_setup.settle_sinusoids(self.model)

    def round_weights(self, dtype: str) -> None:
        fairseq_setup.round_weights(self.model, dtype, self.request["stores_positions"])

    def record(self) -> Recording:
        symbols, length = self.symbols, fairseq_setup.probed_length(self.model.decoder)
        pad = symbols.dictionary.pad()
        if self.request["text"]["dictionary"] is None:
            batches = text_batches.random_batches(symbols.words, length, pad)
            return Recording(self.name, [], list(map(self._run, batches)))
        own = text_batches.vocabulary_texts(symbols.words, symbols.decode)
        probes = [self._encode(text) for text in (*self.request["texts"], *(t for (t,) in own))]
        probes.append(text_batches.long_probe(probes, self._encode, length))
        batches = text_batches.batches_of(probes, length, pad, closed=False)
        prompts = [n for n, probe in enumerate(probes) if 1 < len(probe.ids) <= length // 2]
        chosen = [prompts[at] for at in text_batches.spread(len(prompts), PROMPTS)]
        limit = min(GENERATED_TOKENS, length // 2 - 1)
        generations = [self._generate(n, probes[n].ids, limit) for n in chosen]
        return Recording(self.name, probes, list(map(self._run, batches)), generations=generations)

    def _encode(self, text: str) -> Probe:
        """As the task's `build_dataset_for_inference`, which needs fairseq's compiled parts."""
        line = self.symbols.line(text)
        ids = self.symbols.ids(line, append_eos=False).tolist()
        return Probe([text], [self.start, *ids], line.split())

    def _run(self, batch: text_batches.TokenBatch) -> Batch:
        decoder = self.model.decoder
        features, extra = decoder(devices.tensor(batch.ids, self.model), features_only=True)
        # The last state counts after the closing norm, as in transformers.
        states = [*(state.transpose(0, 1) for state in extra["inner_states"][:-1]), features]
        outputs = {f"hidden_states.{n}": Output.of(s, batch.mask) for n, s in enumerate(states)}
        outputs["logits"] = fairseq_setup.sampled_logits(decoder, features, batch.mask)
        return Batch({"input_ids": batch.ids, "attention_mask": batch.mask}, outputs, batch.probes)

    def _generate(self, probe: int, ids: list[int], limit: int) -> Generation:
        prompt = len(ids) - 1  # fairseq's output repeats it, without the symbol that starts it
        options = argparse.Namespace(beam=1, max_len_b=prompt + limit)
        generator = self.task.build_generator([self.model], options)
        sample = {"net_input": {"src_tokens": devices.beside(torch.tensor([ids]), self.model)}}
        [[best]] = self.task.inference_step(generator, [self.model], sample, **self.language)
        return self.symbols.generation(probe, limit, best["tokens"][prompt:].tolist())


def _plain_task(dictionary: Any, adds_bos: bool) -> Any:
    from fairseq.tasks.language_modeling import LanguageModelingTask

    return LanguageModelingTask(argparse.Namespace(add_bos_token=adds_bos), dictionary)


def _tagged_task(dictionary: str, langs: str) -> Any:
    """It adds a tag for each folder of its data."""
    for language in set(langs.split(",")):
        if language in ("", "..") or Path(language).name != language:
            raise RefusedError(f"the language {language!r} is a path, where a name belongs")
        Path("data", language).mkdir(parents=True)
    shutil.copyfile(dictionary, "data/dict.txt")
    from fairseq.tasks.multilingual_language_modeling import MultilingualLanguageModelingTask

    args = argparse.Namespace(
        data="data", langs=langs, add_bos_token=True, output_dictionary_size=-1
    )
    return MultilingualLanguageModelingTask.setup_task(args)


if __name__ == "__main__":
    serve(devices.on_device(LanguageModel))
