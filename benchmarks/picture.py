"""The README's picture: what a real conversion prints.

python -m benchmarks.picture CHECKPOINT docs/run.svg
"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

COLUMNS = 110

if __name__ == "__main__":
    checkpoint, picture = map(Path, sys.argv[1:])
    arguments = ["convert", checkpoint.name, "out"]
    with TemporaryDirectory() as folder:
        Path(folder, checkpoint.name).symlink_to(checkpoint.resolve())
        printed = subprocess.check_output(
            [sys.executable, "-m", "hubport", *arguments],
            cwd=folder,
            env={**os.environ, "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": str(COLUMNS)},
            text=True,
        )
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text(f"$ hubport {' '.join(arguments)}", "bold"))
    console.print(Text.from_ansi(printed.rstrip()))
    # An image may load no font, so the reader's own takes its place.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.DOTALL)
    picture.write_text(svg, encoding="utf-8")
