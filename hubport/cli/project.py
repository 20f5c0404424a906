"""When hubport.yaml is read, and the commands on its models: `list`, `preflight` and `tag`."""

import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from rich.console import RenderableType
from rich.text import Text
from typer import Argument, Option

import hubport
from hubport.cli import views
from hubport.cli.flags import Config, with_flags
from hubport.cli.terminal import Terminal, printable
from hubport.location import public_form, scheme_of

OneModel = Annotated[
    str | None, Argument(metavar="[ORG/MODEL]", help="Default: all in hubport.yaml.")
]
Oidc = Annotated[
    bool, Option("--oidc", help="Ask the Hub for each model's token, as a trusted publisher.")
]


def open_project(config: Path | None, *, required: bool = False) -> "hubport.Project":
    from hubport.project import FILE_NAME

    if config or required or Path(FILE_NAME).exists():
        return hubport.Project.load(config or FILE_NAME)
    return hubport.Project()


def _jobs_of(config: Path | None, repo: str | None) -> "dict[str, hubport.Job]":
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
    jobs = _jobs_of(config, repo)
    rows = ((repo, public_form(job.source or "its own repo")) for repo, job in jobs.items())
    matrix = [_matrix_entry(repo, job) for repo, job in jobs.items()]
    terminal.show(views.table(rows, styles=("bold", "")), {"include": matrix})


def _matrix_entry(repo: str, job: "hubport.Job") -> dict[str, Any]:
    # No repo name holds `--`, so no two share a slug.
    return {"model": repo, "slug": repo.replace("/", "--"), **job.workflow}


@with_flags()
def preflight(
    repo: OneModel = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Need no write token, and skip what is not released yet.")
    ] = False,
    oidc: Oidc = False,
    config: Config = None,
    *,
    terminal: Terminal,
) -> None:
    """Find the models that have changed, or the one named, and what would stop their push."""
    from hubport.hub.preflight import check_push
    from hubport.pipeline.releasing import UNRELEASED, is_published, job_fingerprint

    matrix: list[dict[str, Any]] = []
    terminal.show(Text(end=""), {"include": matrix})

    def check(name: str, job: "hubport.Job") -> None:
        try:
            fingerprint = job_fingerprint(name, job, terminal)
        except UNRELEASED as absence:
            if not dry_run:
                raise
            return _show(terminal, name, "unreleased", f"Not tried yet: {absence.message}.")
        if fingerprint and not repo and is_published(name, job, fingerprint, terminal):
            return _show(terminal, name, "unchanged", "Unchanged since it was published.")
        delivery = job.delivery.model_copy(update={"dry_run": dry_run})
        check_push(name, job.recipe.card, delivery, terminal)
        matrix.append(_matrix_entry(name, job))
        return _show(terminal, name, "pending", "To be converted.")

    _for_each_repo(_jobs_of(config, repo), check, terminal, oidc=oidc, failed="cannot be published")


@with_flags()
def tag(
    name: Annotated[str, Argument(metavar="NAME", help="The tag, such as the release's.")],
    repo: OneModel = None,
    oidc: Oidc = False,
    config: Config = None,
    *,
    terminal: Terminal,
) -> None:
    """Tag each model whose pull request is merged, without converting it again."""
    from hubport.pipeline.releasing import tag_published

    def give_tag(model: str, job: "hubport.Job") -> None:
        commit = tag_published(model, job, name, terminal)
        _show(terminal, model, "tagged", f"The tag {name} is on {commit}.", commit=commit)

    os.environ["HUBPORT_RELEASE"] = os.environ.get("HUBPORT_RELEASE") or name
    _for_each_repo(_jobs_of(config, repo), give_tag, terminal, oidc=oidc, failed="were not tagged")


def _show(terminal: Terminal, repo: str, state: str, message: str, **more: str) -> None:
    document = {"state": state, "message": message, **more}
    terminal.show(Text(printable(f"{repo}: {message}")), document)


def _for_each_repo(
    jobs: "dict[str, hubport.Job]",
    step: "Callable[[str, hubport.Job], None]",
    terminal: Terminal,
    *,
    oidc: bool,
    failed: str,
) -> None:
    def visit(repo: str, job: "hubport.Job") -> None:
        if oidc:
            os.environ["HF_OIDC_RESOURCE"] = repo
        with terminal.step(f"Looking at {repo}"):
            step(repo, job)

    for_each_model(jobs, visit, terminal, failed=failed)
