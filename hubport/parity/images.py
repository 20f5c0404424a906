"""Pictures or sounds through the folder's processor, against what the original's made of them."""

from collections import Counter
from collections.abc import Sequence

from hubport.formats.tensor import Array
from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.outputs import compare_output, label_of
from hubport.parity.processors import load_processor
from hubport.parity.report import Check
from hubport.parity.settings import compare_settings
from hubport.reference.workers.images import Sample
from hubport.reference.workers.recording import Recording


def compare_processor(model: ConvertedModel, recording: Recording) -> Findings:
    media = recording.images or recording.sounds
    if media is None:
        return Findings()
    processor = load_processor(model.folder, media)
    made = media.through(processor)
    if made.keys() != media.processed.keys():
        raise ValueError(f"it returns {list(made)}, and the original's {list(media.processed)}")
    checks = [_check(name, made[name], samples) for name, samples in media.processed.items()]
    count = len(next(iter(made.values())))
    findings = Findings(
        checks, coverage=Counter({"pictures" if recording.images else "sounds": count})
    )
    findings += compare_settings("processor config", processor, media.settings)
    return findings


def _check(name: str, made: Sequence[Array], originals: Sequence[Sample]) -> Check:
    samples = [Sample.of(array) for array in made]
    for ours, theirs in zip(samples, originals, strict=True):
        if ours.shape != theirs.shape:
            detail = f"have shape {tuple(ours.shape)}; the original's have {tuple(theirs.shape)}"
            return Check(name=label_of(name), passed=False, detail=detail)
    converted, original = ([each.values[None] for each in side] for side in (samples, originals))
    return compare_output(name, converted, original)
