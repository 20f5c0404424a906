"""The manual's pages, and the examples in them."""

import re
import shlex

from tests.conftest import ROOT

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands_in(page):
    """The arguments of each `hubport` command."""
    lines = "".join(blocks_in(page, "sh")).replace("\\\n", " ").splitlines()
    commands = (shlex.split(line, comments=True) for line in lines)
    return [words[1:] for words in commands if words[:1] == ["hubport"]]
