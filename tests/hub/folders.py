"""Folders as `hubport convert` leaves them."""

import hashlib
import json

import yaml

from hubport.hub.card_section import SECTION_END, SECTION_START

MODEL = {
    "config.json": b'{"model_type": "roberta"}',
    "model.safetensors": b"\0weights",
    "tokenizer.json": b'{"version": "1.0"}',
}
SHARDED = {
    "config.json": MODEL["config.json"],
    "tokenizer.json": MODEL["tokenizer.json"],
    "model.safetensors.index.json": b'{"weight_map": {}}',
    "model-00001-of-00002.safetensors": b"\0first",
    "model-00002-of-00002.safetensors": b"\0second",
}


def card(body="A model.", **metadata):
    header = yaml.safe_dump({"library_name": "transformers", **metadata})
    return f"---\n{header}---\n\n{SECTION_START}\n{body}\n{SECTION_END}\n"


def write_folder(
    folder, files, *, verdict="passed", seconds=1.0, attachments=None, template=None, **metadata
):
    def write(contents):
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}

    manifest = {
        "files": write(files),
        "attachments": write(attachments or {}),
        "verdict": verdict,
        "seconds": seconds,
        "card_template": template,
    }
    (folder / "hubport.json").write_text(json.dumps(manifest))
    (folder / "README.md").write_text(card(f"Verified in {seconds} s.", **metadata))
    return folder
