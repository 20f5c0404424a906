"""Work in another process, which leaves the interpreter to the threads of this one.

multiprocessing would fork a process that has threads, or run the caller's script once more.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Thread
from typing import TypeVar, cast

Result = TypeVar("Result")

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from hubport.apart import serve; serve()"


def apart(function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function that changes nothing, and whose module is quick to import.

    After any failure it is called here instead, so that its errors are raised as usual.
    """
    command = [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)]
    with suppress(Exception), Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as process:
        assert process.stdin
        assert process.stdout
        pickle.dump((function, arguments), process.stdin)
        process.stdin.flush()
        return cast(Result, pickle.load(process.stdout))
    return function(*arguments)


def serve() -> None:
    """The other process."""
    function, arguments = pickle.load(sys.stdin.buffer)
    Thread(target=_end_with_parent, daemon=True).start()
    pickle.dump(function(*arguments), sys.stdout.buffer)
    sys.stdout.flush()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
