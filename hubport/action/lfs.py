"""Fetches the files of a job that actions/checkout left as Git LFS pointers.

The checkout's own `lfs: true` would have every job download every model of the repository, and
GitHub meters that traffic.
"""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hubport.action.inputs import Inputs
from hubport.errors import HubportError, NetworkError, UsageError
from hubport.project import FILE_NAME, Project
from hubport.pull.local import lfs_pointers

# git runs this when the server asks for a login. The token thus stays off disk and command line.
_CREDENTIALS = '!f() { echo username=x-access-token; echo "password=$GITHUB_TOKEN"; }; f'


def fetch_lfs_files(inputs: Inputs, environment: Mapping[str, str]) -> None:
    if inputs.command not in ("convert", "publish", "verify"):
        return
    pointers: set[Path] = set()
    with suppress(HubportError):  # the command says what is wrong with the project or a source
        for location in _locations(inputs):
            pointers.update(lfs_pointers(location))
    for pointer in sorted(pointers):
        print(f"Fetching {pointer} from Git LFS", flush=True)
        _replace(pointer.resolve(), environment)


def _locations(inputs: Inputs) -> Iterator[str]:
    if inputs.command == "verify" and not inputs.from_:
        return
    config = inputs.config or FILE_NAME
    project = Project.load(config) if Path(config).exists() else Project()
    for repo in [inputs.model] if inputs.model or inputs.from_ else project.models:
        job = project.job(repo, inputs.from_ or None)
        recipe = job.recipe
        yield from filter(None, (job.source, *recipe.tokenizer, recipe.base, recipe.inputs))


def _replace(pointer: Path, environment: Mapping[str, str]) -> None:
    if not shutil.which("git-lfs"):
        raise UsageError(
            f"{pointer.name} is in Git LFS, and this runner has no git-lfs",
            hint="install git-lfs on the runner",
        )
    helper = f"credential.{os.environ.get('GITHUB_SERVER_URL', 'https://github.com')}.helper"
    # git-lfs keeps a second copy in its storage, so that is a temporary folder.
    with TemporaryDirectory(dir=pointer.parent, prefix=".hubport-lfs.") as scratch:
        # The empty value keeps the runner's own helpers from storing the token.
        settings = (f"lfs.storage={scratch}", f"{helper}=", f"{helper}={_CREDENTIALS}")
        command = ["git", *(part for each in settings for part in ("-c", each)), "lfs", "smudge"]
        with (fetched := Path(scratch, "fetched")).open("wb") as file:
            run = subprocess.run(
                [*command, "--", pointer.name],
                cwd=pointer.parent,
                env={**environment, "GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "0"},
                input=pointer.read_bytes(),
                stdout=file,
                stderr=subprocess.PIPE,
            )
        if run.returncode:
            said = run.stderr.decode(errors="replace").partition("\n\n")[0]
            raise NetworkError(
                f"could not fetch {pointer.name} from Git LFS: {said}",
                hint="check that the file was pushed, and that the LFS quota is not used up",
            )
        fetched.replace(pointer)
