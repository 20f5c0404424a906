"""Writes the table of docs/checkpoints.md from the registry: `python -m tests.docs.families`."""

import re

from hubport.registry import all_families
from tests.conftest import ROOT

PAGE = ROOT / "docs/checkpoints.md"


def with_current_table(text):
    rows = [
        f"| {each.framework} | [{each.name}]({each.page}) | {each.takes} | {each.becomes} "
        f"| {each.reference} |\n"
        for each in all_families()
    ]
    head = "| Framework | Family | Takes | Becomes | Verified against |\n|---|---|---|---|---|\n"
    return re.sub(r"(^\|.*\n)+", head + "".join(rows), text, count=1, flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text()))
