"""OPT in fairseq, from which metaseq has its decoder. No package index has metaseq itself."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from hubport.families.fairseq.language_model.reference import LanguageModel
from hubport.reference.workers import devices
from hubport.reference.workers.fairseq import setup
from hubport.reference.workers.fairseq.speech_loading import section
from hubport.reference.workers.kit import disclosures, serve
from hubport.reference.workers.torch_loading import load_restricted, plain

_OPTIONS = (
    *("activation_fn", "no_scale_embedding", "share_decoder_input_output_embed"),
    *("decoder_attention_heads", "decoder_learned_pos", "decoder_normalize_before"),
    *("dropout", "attention_dropout", "activation_dropout", "decoder_layerdrop"),
)
_WORDS, _OUTPUT = "decoder.embed_tokens.weight", "decoder.output_projection.weight"


class Opt(LanguageModel):
    def load_state(self) -> dict[str, Any]:
        setup.import_fairseq()
        disclosures.patch("fairseq's decoder, BPE and generator stand in for those of metaseq")
        saved = load_restricted(self.request["checkpoint"])
        weights = _unfused(saved.get("model", saved))
        config = plain(saved.get("args") or saved.get("cfg"))
        stated = section(config, "model") if config else disclosures.hint("options")
        options = {key: stated[key] for key in _OPTIONS if key in stated}
        if options.get("share_decoder_input_output_embed"):
            weights.setdefault(_OUTPUT, weights[_WORDS])
        text = self.request["text"]
        if subwords := text["subwords"]:  # each id is its own symbol, and the last rows are padding
            ids = set(
                json.loads(Path(subwords["files"]["gpt2_encoder_json"]).read_bytes()).values()
            )
            symbols = (n if n in ids else f"madeupword{n}" for n in range(4, text["rows"]))
            Path("dict.txt").write_text("".join(f"{symbol} 1\n" for symbol in symbols))
            text["dictionary"] = "dict.txt"
        args = argparse.Namespace(**{**_sizes(weights), **options})
        return {"args": args, "model": weights, "text_flags": {"bpe": "gpt2", "tokenizer": None}}


def _unfused(weights: dict[str, Any]) -> dict[str, Any]:
    separate = {name: each for name, each in weights.items() if ".qkv_proj." not in name}
    for name in weights.keys() - separate.keys():
        disclosures.patch("qkv_proj is cut into keys, values and queries, as metaseq cuts it")
        for part, rows in zip(("k_proj", "v_proj", "q_proj"), weights[name].chunk(3)):
            separate[name.replace("qkv_proj", part)] = rows
    return separate


def _sizes(weights: dict[str, Any]) -> dict[str, Any]:
    inner, width = weights["decoder.layers.0.fc1.weight"].shape
    has_closing_norm = "decoder.layer_norm.weight" in weights
    return {
        "arch": "transformer_lm",
        "task": "language_modeling",
        "decoder_layers": sum(name.endswith(".fc1.weight") for name in weights),
        "decoder_embed_dim": width,
        "decoder_ffn_embed_dim": inner,
        "decoder_input_dim": weights[_WORDS].shape[1],
        "decoder_output_dim": weights[_WORDS].shape[1],
        "max_target_positions": len(weights["decoder.embed_positions.weight"]) - 2,
        "decoder_normalize_before": has_closing_norm,
        "no_decoder_final_norm": not has_closing_norm,
    }


if __name__ == "__main__":
    serve(devices.on_device(Opt))
