"""`hubport publish`, of one model or of all in hubport.yaml."""

from dataclasses import asdict
from typing import Annotated

from rich.rule import Rule
from rich.text import Text
from typer import Argument, Option

import hubport
from hubport.cli import flags, views
from hubport.cli.flags import Config, Fingerprint, with_flags
from hubport.cli.outcomes import show_outcome, showing_failed_parity
from hubport.cli.project import for_each_model, open_project
from hubport.cli.terminal import Terminal


@with_flags(flags.model, flags.parity, flags.writing)
def publish(
    repo: Annotated[
        str | None,
        Argument(metavar="[ORG/MODEL]", help="The Hub repo. Default: all in hubport.yaml."),
    ] = None,
    source: Annotated[
        str | None,
        Option(
            "--from",
            metavar="SOURCE",
            help="A checkpoint, or a folder that convert wrote. "
            "Default: as in hubport.yaml, else the repo itself.",
        ),
    ] = None,
    direct: Annotated[
        bool, Option("--direct", help="Commit to main, with no pull request.")
    ] = False,
    private: Annotated[bool, Option("--private", help="The repo must be private.")] = False,
    tag: Annotated[
        str | None,
        Option(
            "--tag", metavar="NAME", help="Tag the model once it is on main. Never moves a tag."
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Do all but write to the Hub.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Delete others' files that would shadow the new ones.")
    ] = False,
    allow_unverified: Annotated[
        bool, Option("--allow-unverified", help="Publish without proof; the card says so.")
    ] = False,
    fingerprint: Fingerprint = False,
    config: Config = None,
    *,
    recipe: "hubport.Recipe",
    terminal: Terminal,
) -> None:
    """Convert, verify and open a pull request on the Hub."""
    options = {
        "direct": direct,
        "private": private,
        "tag": tag,
        "dry_run": dry_run,
        "replace": replace,
        "allow_unverified": allow_unverified,
        "fingerprint": fingerprint,
    }
    # Only what was given, so that the rest may come from the file.
    given = {name: value for name, value in options.items() if value not in (None, False)}
    delivery = hubport.Delivery(**given)
    if repo is None and (source or recipe.sha256):
        raise hubport.UsageError("--from and --sha256 are for one model", hint="name its repo")
    project = open_project(config, required=repo is None)
    if repo is not None:
        _publish(repo, project.job(repo, source, recipe, delivery), terminal)
        return

    def step(name: str, job: "hubport.Job") -> None:
        terminal.show(Rule(Text(name), align="left"), {})
        _publish(name, job, terminal)

    jobs = {name: project.job(name, None, recipe, delivery) for name in project.models}
    for_each_model(jobs, step, terminal, failed="were not published", overview=views.publications)


def _publish(repo: str, job: "hubport.Job", terminal: Terminal) -> None:
    with showing_failed_parity(terminal):
        result = hubport.publish(repo, job.source, job.recipe, job.delivery, progress=terminal)
    show_outcome(terminal, result.manifest.model, result.manifest.parity)
    dry_run = job.delivery.dry_run
    document = {"repo": repo, "dry_run": dry_run, **asdict(result.pushed)}
    terminal.show(views.push(repo, result.pushed, dry_run=dry_run), document)
