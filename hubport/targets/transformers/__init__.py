"""A folder that one of transformers' auto classes loads."""

from hubport.manifest import Summary
from hubport.parity.report import Report
from hubport.targets.library import Library
from hubport.targets.transformers.also_tf import add_tensorflow_weights


def _method(model: Summary, report: Report) -> str:
    if model.is_ported_speech:
        return "from waveforms, in float64"
    has_texts = any(check.name == "token ids" for check in report.checks)
    return f"{'from raw text' if has_texts else 'on the same inputs'}, in float32"


TRANSFORMERS = Library(
    name="transformers",
    package="transformers",
    flags=("--also",),
    reads_shards=True,
    other_formats={"tf": add_tensorflow_weights},
    method=_method,
    texts_at_once=16,
    has_blocks=True,
)
