"""The `hubport` command."""

import gc
import io
import os
import sys

from hubport import private
from hubport.cli.commands import app
from hubport.reference.workers.unused_imports import putting_off_unused_imports


def main() -> None:
    # The C locale would garble accents in arguments.
    if sys.getfilesystemencoding() == "ascii" and not private.has_interpreter_option("utf8"):
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and vocabularies make millions of objects and next to no garbage.
    gc.set_threshold(2_000_000)
    # Threads that stream and hash need the interpreter often, and only for a moment.
    sys.setswitchinterval(0.0002)
    # numpy starts threads that would spin, on the cores that hash, for work that never comes.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # So would torch's, between two operations, on the cores that run the original.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        with putting_off_unused_imports():
            app(prog_name="hubport")
    finally:
        gc.freeze()  # or the interpreter would search all of torch for cycles on its way out
