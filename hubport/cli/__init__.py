"""The `hubport` command."""

import io
import os
import sys

from hubport import private
from hubport.cli.commands import app
from hubport.reference.workers import tuning


def main() -> None:
    # The C locale would garble accents in arguments.
    if sys.getfilesystemencoding() == "ascii" and not private.has_interpreter_option("utf8"):
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    tuning.tune_command()
    try:
        app(prog_name="hubport")
    finally:
        tuning.before_exit()
