"""Real weights, there and back: Hub → a fairseq CTC checkpoint → hubport. Needs espeak-ng.

python -m benchmarks.speech_round_trip facebook/wav2vec2-base-960h WORK
"""

import json
import os
import re
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from scipy.signal import resample_poly
from transformers import pipeline

from benchmarks.measure import measure

RATE = 16000
SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "She will call the little office tomorrow morning.",
    "A man said to the universe, sir, I exist.",
]
NAMES = {
    r"^lm_head": "w2v_encoder.proj",
    r"^wav2vec2": "w2v_encoder.w2v_model",
    r"(conv_layers\.\d)\.conv": r"\1.0",
    r"(conv_layers\.0)\.layer_norm": r"\1.2",
    r"feature_projection\.layer_norm": "layer_norm",
    r"feature_projection\.projection": "post_extract_proj",
    r"pos_conv_embed\.conv": "pos_conv.0",
    r"\.attention\.": ".self_attn.",
    r"(\.layers\.\d+)\.layer_norm": r"\1.self_attn_layer_norm",
    r"feed_forward\.intermediate_dense": "fc1",
    r"feed_forward\.output_dense": "fc2",
}


def save_as_fairseq(repo, out):
    """A model in the base layout, which is fairseq's default, as fine-tuning would save it."""
    from forge import fairseq_kit as kit  # this imports fairseq
    from forge.fairseq_speech import make_trainer

    out.mkdir(parents=True)
    ids, extractor = (
        json.loads(Path(hf_hub_download(repo, name)).read_bytes())
        for name in ("vocab.json", "preprocessor_config.json")
    )
    audio = {"normalize": extractor["do_normalize"]}
    kit.list_symbols(out / "dict.ltr.txt", sorted(ids, key=ids.get)[4:])
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # for fairseq to read its own file
    kit.save(make_trainer(out, "wav2vec2", {}, **audio), pretrained := out / "pretrained.pt")
    trainer = make_trainer(out, "wav2vec_ctc", {"w2v_path": str(pretrained.absolute())}, **audio)
    pretrained.unlink()

    # The Hub's model has no mask embedding, which only training uses.
    weights = {name: t for name, t in trainer.model.state_dict().items() if "mask_emb" in name}
    for name, tensor in load_file(hf_hub_download(repo, "model.safetensors")).items():
        for theirs, ours in NAMES.items():
            name = re.sub(theirs, ours, name)
        weights[name] = tensor
    trainer.model.load_state_dict(weights, strict=True)
    kit.save(trainer, out / "model.pt")


def speak(sentence, path):
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, sentence], check=True)
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        return resample_poly(samples, RATE, file.getframerate()).astype(np.float32)


def main(original, work):
    if not (source := work / "fairseq").exists():
        save_as_fairseq(original, source)
    convert = [sys.executable, "-m", "hubport", "convert", source, work / "converted", "--json"]
    run = measure(convert)
    print(f"convert: {run}, verdict {json.loads(run.stdout)['verdict']}")
    ours, theirs = (
        pipeline("automatic-speech-recognition", model=str(model))
        for model in (work / "converted", original)
    )
    for sentence in SENTENCES:
        sound = speak(sentence, work / "spoken.wav")
        texts = [each({"raw": sound, "sampling_rate": RATE})["text"] for each in (ours, theirs)]
        print(f"converted: {texts[0]}\nthe Hub's: {texts[1]}")
        assert texts[0] == texts[1]


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
