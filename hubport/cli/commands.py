"""The commands. Each calls the Python API and shows what it returns."""

from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Argument, Exit, Option

import hubport
from hubport.cli import flags, runtimes, views
from hubport.cli.families import families
from hubport.cli.flags import Config, Fingerprint, with_flags
from hubport.cli.help import Commands
from hubport.cli.init import init
from hubport.cli.outcomes import show_outcome, showing_failed_parity
from hubport.cli.project import list_models, open_project, resolve
from hubport.cli.publish import publish
from hubport.cli.releases import preflight, tag
from hubport.cli.terminal import Terminal

app = Commands(hubport.__doc__)
app.add_typer(runtimes.app, name="runtimes")

_SOURCE = "A checkpoint, or a folder or archive with one: a path, a URL or named:NAME."


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hubport {hubport.__version__}")
        raise Exit


@app.callback()
def _global_flags(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@with_flags(flags.model)
def inspect(
    source: Annotated[str, Argument(metavar="SOURCE", help=_SOURCE)],
    config: Config = None,
    *,
    recipe: "hubport.Recipe",
    terminal: Terminal,
) -> None:
    """Show what a checkpoint is, what it would become, and what is dropped or assumed."""
    model = hubport.inspect(*resolve(source, recipe, config), progress=terminal)
    terminal.show(views.summary(model), model.model_dump(mode="json"))
    terminal.show(views.config(model), {})


@with_flags(flags.model, flags.parity, flags.writing)
def convert(
    places: Annotated[
        list[str], Argument(metavar="SOURCE OUT", help=f"{_SOURCE} Then the folder to write.")
    ],
    repo: Annotated[
        str | None,
        Option("--model", metavar="ORG/MODEL", help="An entry of hubport.yaml, in SOURCE's place."),
    ] = None,
    fingerprint: Fingerprint = False,
    config: Config = None,
    *,
    recipe: "hubport.Recipe",
    terminal: Terminal,
) -> None:
    """Convert, verify and write the card: a folder that is ready to push."""
    *sources, out = places
    if len(sources) > 1 or not (sources or repo):
        raise hubport.UsageError("convert takes SOURCE and OUT, or --model and OUT")
    if fingerprint and not repo:
        raise hubport.UsageError(
            "--fingerprint is for an entry of hubport.yaml", hint="add --model"
        )
    with showing_failed_parity(terminal):
        if repo is None:
            manifest = _convert(*resolve(sources[0], recipe, config), out, terminal)
        else:
            project = open_project(config, required=True)
            project.require(repo)
            job = project.job(repo, next(iter(sources), None), recipe)
            manifest = _convert_entry(repo, job, out, terminal, fingerprint=fingerprint)
    show_outcome(terminal, manifest.model, manifest.parity)
    terminal.show(Text(f"Wrote {out}"), {"out": out, "files": manifest.files})


def _convert(
    source: str, recipe: "hubport.Recipe", out: str, terminal: Terminal
) -> "hubport.Manifest":
    from hubport.pipeline.hashes import Hashes

    hashes = Hashes.ahead_of_pulling(source)  # runs while the rest is imported
    return hubport.convert(source, out, recipe, progress=terminal, hashes=hashes)


def _convert_entry(
    repo: str, job: "hubport.Job", out: str, terminal: Terminal, *, fingerprint: bool
) -> "hubport.Manifest":
    recorded = None
    if fingerprint:
        from hubport.pipeline.releasing import job_fingerprint

        recorded = job_fingerprint(repo, job, terminal)
    if job.source:
        manifest = _convert(job.source, job.recipe, out, terminal)
    else:
        replace = job.delivery.replace
        manifest = hubport.convert_in_place(
            repo, out, job.recipe, replace=replace, progress=terminal
        )
    if recorded:
        manifest.model_copy(update={"job_fingerprint": recorded}).write(Path(out))
    return manifest


@with_flags(flags.model, flags.parity)
def verify(
    target: Annotated[str, Argument(metavar="TARGET", help="A converted folder, or org/model.")],
    source: Annotated[
        str | None,
        Option("--from", metavar="SOURCE", help="The original. Default: its recorded outputs."),
    ] = None,
    revision: Annotated[str | None, Option(help="A branch, tag or commit of the repo.")] = None,
    pr: Annotated[int | None, Option(help="A pull request of the repo.", metavar="N")] = None,
    comment: Annotated[bool, Option("--comment", help="Post the result on that PR.")] = False,
    config: Config = None,
    *,
    recipe: "hubport.Recipe",
    terminal: Terminal,
) -> None:
    """Compare a converted model with its original, or with the outputs recorded of it."""
    if source:
        source, recipe = resolve(source, recipe, config)
    result = hubport.verify(
        target, source, recipe, revision=revision, pr=pr, comment=comment, progress=terminal
    )
    show_outcome(terminal, result.model, result.report)
    if result.report.verdict == "failed":
        raise hubport.ParityError(result.model, result.report)


for _command in (inspect, convert, verify, publish, init, preflight, tag, families):
    app.add(_command)
app.add(list_models, "list")
