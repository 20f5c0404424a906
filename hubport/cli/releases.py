"""`hubport preflight` and `hubport tag`: the steps of a release before and after converting."""

import os
from collections.abc import Callable
from typing import Annotated, Any

from rich.text import Text
from typer import Argument, Option

import hubport
from hubport.cli.flags import Config, with_flags
from hubport.cli.project import OneModel, for_each_model, jobs_of, matrix_entry
from hubport.cli.terminal import Terminal, printable

Oidc = Annotated[
    bool, Option("--oidc", help="Ask the Hub for each model's token, as a trusted publisher.")
]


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
        matrix.append(matrix_entry(name, job))
        return _show(terminal, name, "pending", "To be converted.")

    _for_each_repo(jobs_of(config, repo), check, terminal, oidc=oidc, failed="cannot be published")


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
    _for_each_repo(jobs_of(config, repo), give_tag, terminal, oidc=oidc, failed="were not tagged")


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
