"""The command line's side of hubport.yaml: when it is read, and `hubport list`."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from rich.console import RenderableType
from rich.text import Text
from typer import Argument

import hubport
from hubport.cli import views
from hubport.cli.flags import Config, with_flags
from hubport.cli.terminal import Terminal
from hubport.location import public_form, scheme_of

OneModel = Annotated[
    str | None, Argument(metavar="[ORG/MODEL]", help="Default: all in hubport.yaml.")
]


def open_project(config: Path | None, *, required: bool = False) -> "hubport.Project":
    from hubport.project import FILE_NAME

    if config or required or Path(FILE_NAME).exists():
        return hubport.Project.load(config or FILE_NAME)
    return hubport.Project()


def jobs_of(config: Path | None, repo: str | None) -> "dict[str, hubport.Job]":
    project = open_project(config, required=True)
    if repo:
        project.require(repo)
    return {each: project.job(each) for each in ([repo] if repo else project.models)}


def for_each_model(
    jobs: "dict[str, hubport.Job]",
    step: "Callable[[str, hubport.Job], None]",
    terminal: Terminal,
    *,
    failed: str,
    overview: Callable[[list[dict[str, Any]]], RenderableType] = lambda _: Text(end=""),
) -> None:
    """One model's failure does not hold back the others. The first gives the exit status."""
    if not jobs:
        raise hubport.UsageError("hubport.yaml lists no models")
    results = []
    for repo, job in jobs.items():
        with terminal.part() as document:
            step(repo, job)
        results.append({"repo": repo, **document})
        gc.collect()  # a cycle may hold the model, whose memory the next one needs
    terminal.show(overview(results), {"models": results})
    if failures := [result["error"] for result in results if "error" in result]:
        error = hubport.HubportError(f"{len(failures)} of {len(jobs)} models {failed}")
        error.exit_status = failures[0]["exit_status"]
        raise error


def resolve(
    source: str, recipe: "hubport.Recipe", config: Path | None
) -> "tuple[str, hubport.Recipe]":
    """Look up `named:` locations. Without any, the project's file has no say, and is not read."""
    if "named" not in map(scheme_of, (source, *recipe.tokenizer)):
        return source, recipe
    job = open_project(config, required=True).job(source=source, recipe=recipe)
    return job.source or source, job.recipe


@with_flags()
def list_models(repo: OneModel = None, config: Config = None, *, terminal: Terminal) -> None:
    """Show the models of hubport.yaml. With --json, they are a job matrix for GitHub Actions."""
    jobs = jobs_of(config, repo)
    rows = ((repo, public_form(job.source or "its own repo")) for repo, job in jobs.items())
    matrix = [matrix_entry(repo, job) for repo, job in jobs.items()]
    terminal.show(views.table(rows, styles=("bold", "")), {"include": matrix})


def matrix_entry(repo: str, job: "hubport.Job") -> dict[str, Any]:
    # No repo name holds `--`, so no two share a slug.
    return {"model": repo, "slug": repo.replace("/", "--"), **job.workflow}
