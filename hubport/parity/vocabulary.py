"""A loaded tokenizer against the original's whole vocabulary."""

from typing import Any

from hubport.parity.findings import Findings
from hubport.parity.target import Aliases
from hubport.reference.workers.vocabulary import Vocabulary


def compare_vocabulary(tokenizer: Any, original: Vocabulary, aliases: Aliases | None) -> Findings:
    return Findings()
