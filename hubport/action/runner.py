"""Talks to the GitHub runner. No text that passes through here can become one of its commands."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

MAX_SUMMARY_BYTES = 2**20
_CUT_SHORT = b"\n\nThe report is cut short here. Its artifact has all of it.\n"


def set_outputs(outputs: Mapping[str, str]) -> None:
    end = secrets.token_hex()
    lines = (f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items())
    _append("GITHUB_OUTPUT", "".join(lines).encode())


def set_summary(markdown: str) -> None:
    """GitHub shows nothing of a summary that is too long."""
    content = markdown.encode(errors="replace")
    if len(content) > MAX_SUMMARY_BYTES:
        whole_lines = content[: MAX_SUMMARY_BYTES - len(_CUT_SHORT)].rpartition(b"\n")[0]
        content = whole_lines + _CUT_SHORT
    _append("GITHUB_STEP_SUMMARY", content)


def annotate(level: str, title: str, message: str) -> None:
    title = _escaped(title).replace(":", "%3A").replace(",", "%2C")
    print(f"::{level} title={title}::{_escaped(message)}", flush=True)


@contextmanager
def plain_log() -> Iterator[None]:
    """Inside the block, the runner treats no line of the log as a workflow command."""
    resume = secrets.token_hex()
    print(f"::stop-commands::{resume}", flush=True)
    try:
        yield
    finally:
        print(f"\n::{resume}::", flush=True)


def _escaped(text: str) -> str:
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return shown.replace("%", "%25").replace("\n", "%0A")


def _append(variable: str, content: bytes) -> None:
    with Path(os.environ[variable]).open("ab") as file:
        file.write(content)
