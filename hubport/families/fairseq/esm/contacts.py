"""The head that predicts contacts from attention, which is released in a file of its own."""

import glob
from collections.abc import Mapping
from pathlib import Path

from hubport.sdk import Draft, Tensor
from hubport.sdk.fairseq import FairseqCheckpoint, layers
from hubport.sdk.pytorch import read_state_dict
from hubport.sdk.rules import Rules, constant, fill, module

HEAD, SUFFIX = "contact_head.regression", "-contact-regression.pt"


def read(checkpoint: FairseqCheckpoint, draft: Draft) -> tuple[Path | None, Mapping[str, Tensor]]:
    """That file if it is there, and the checkpoint's tensors together with its own."""
    path = draft.companions.find(glob.escape(checkpoint.path.stem) + SUFFIX)
    if path is None:
        return None, checkpoint.tensors
    return path, {**checkpoint.tensors, **read_state_dict(draft.depend_on(path))}


def rules(tensors: Mapping[str, Tensor], draft: Draft) -> Rules:
    if f"{HEAD}.weight" in tensors:
        return module(HEAD, "contacts")
    draft.warnings.append(
        "predict_contacts gives 0.5 for every pair, because the checkpoint has no contact head. "
        f"ESM-1v never had one. For the others, keep the file NAME{SUFFIX} beside NAME.pt."
    )
    heads = draft.settings["num_hidden_layers"] * draft.settings["num_attention_heads"]
    because = "zeros: the class always builds a contact head"
    return [
        fill("contacts.weight", constant((1, heads), layers.FLOAT32), because=because),
        fill("contacts.bias", constant((1,), layers.FLOAT32), because=because),
    ]
