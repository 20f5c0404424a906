"""Each language of a multilingual recogniser, switched to as a user switches."""

from collections.abc import Iterator

import numpy as np

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings, first_fault
from hubport.parity.outputs import compare_output
from hubport.parity.speech import PRECISION, as_the_original_prints
from hubport.parity.token_ids import TEXT_SHOWN
from hubport.reference.workers.adapters import Adapter, sampled
from hubport.reference.workers.digests import checksum
from hubport.reference.workers.recording import Output, Recording, as_array

NAME = "languages"


def compare_adapters(model: ConvertedModel, recording: Recording) -> Findings:
    """This leaves the model in the last language, so no stage may follow it."""
    faults = (
        f"{adapter.language}: {fault}"
        for adapter in recording.adapters
        for fault in _faults(model, recording, adapter)
    )
    count = len(recording.adapters)
    findings = first_fault(NAME, faults, f"all {count:,} agree after load_adapter")
    findings.coverage[NAME] = count
    return findings


def _faults(model: ConvertedModel, recording: Recording, theirs: Adapter) -> Iterator[str]:
    module = model.module
    module.load_adapter(theirs.language, use_safetensors=True)
    sound = recording.batches[-1].inputs["input_values"][:, : theirs.samples]
    shape = (1, len(theirs.logits), theirs.outputs)
    wanted = {"logits": Output(shape, np.arange(shape[1]), None)}
    logits = model.run({"input_values": sound}, wanted, PRECISION)["logits"]
    if not (check := compare_output("logits", [sampled(logits[None])], [theirs.logits])).passed:
        yield f"logits: {check.finding}"

    tensors = (t for name, t in module.named_parameters() if "adapter" in name or "lm_head" in name)
    if sum(checksum(as_array(tensor)) for tensor in tensors) != theirs.checksum:
        yield "a tensor of its adapters or its head is not the original's"

    if theirs.spelling is not None:
        (tokenizer := model.tokenizer).set_target_lang(theirs.language)
        path = list(range(tokenizer.unk_token_id, tokenizer.vocab_size))
        if (ours := as_the_original_prints(tokenizer.decode(path))) != theirs.spelling:
            yield f"its symbols are {ours[:TEXT_SHOWN]!r}, not {theirs.spelling[:TEXT_SHOWN]!r}"
