"""The commands. Each calls the Python API and shows what it returns."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.rule import Rule
from rich.text import Text
from typer import Argument, Exit, Option

import hubport
from hubport.cli import cache, flags, runtimes, views
from hubport.cli.flags import Config, Fingerprint, Plugins, with_flags
from hubport.cli.help import Commands
from hubport.cli.init import init
from hubport.cli.organisation import scan, sweep
from hubport.cli.project import for_each_model, list_models, open_project, preflight, resolve, tag
from hubport.cli.terminal import Terminal
from hubport.cli.views import show_outcome, showing_failed_parity
from hubport.location import is_pattern

if TYPE_CHECKING:
    from hubport.hub.push import Pushed

app = Commands(hubport.__doc__, is_top=True)
app.add_typer(runtimes.app, name="runtimes")
app.add_typer(cache.app, name="cache")

_SOURCE = "A checkpoint, or a folder or archive with one: a path, a URL or named:NAME."
_FAMILY_COLUMNS = ("framework", "name", "takes", "becomes", "reference")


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


@with_flags(flags.model, flags.variant)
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


@with_flags(flags.model, flags.variant, flags.parity, flags.writing)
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
            source, recipe = resolve(sources[0], recipe, config)
            manifest = hubport.convert(source, out, recipe, progress=terminal)
        else:
            project = open_project(config, required=True)
            project.require(repo)
            job = project.job(repo, next(iter(sources), None), recipe)
            manifest = _convert_entry(repo, job, out, terminal, fingerprint=fingerprint)
    show_outcome(terminal, manifest.model, manifest.parity)
    terminal.show(Text(f"Wrote {out}"), {"out": out, "files": manifest.files})
    terminal.finish(shlex.join(["hubport", "publish", repo or "ORG/MODEL", "--from", out]))


def _convert_entry(
    repo: str, job: "hubport.Job", out: str, terminal: Terminal, *, fingerprint: bool
) -> "hubport.Manifest":
    recorded = None
    if fingerprint:
        from hubport.pipeline.releasing import job_fingerprint

        recorded = job_fingerprint(repo, job, terminal)
    if job.source:
        manifest = hubport.convert(job.source, out, job.recipe, progress=terminal)
    else:
        replace = job.delivery.replace
        manifest = hubport.convert_in_place(
            repo, out, job.recipe, replace=replace, progress=terminal
        )
    if recorded:
        manifest.model_copy(update={"job_fingerprint": recorded}).write(Path(out))
    return manifest


@with_flags(flags.model, flags.variant, flags.parity)
def verify(
    target: Annotated[
        str, Argument(metavar="TARGET", help="A folder, org/model, or the URL of a pull request.")
    ],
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
        terminal.show(Text(end=""), {"repair": result.repair})
        remedy = result.repair and f"this opens a pull request with the repair: {result.repair}"
        raise hubport.ParityError(result.model, result.report, remedy)
    terminal.finish()


@with_flags(flags.model, flags.variant, flags.parity, flags.writing)
def publish(
    repos: Annotated[
        list[str] | None,
        Argument(
            metavar="[ORG/MODEL]...",
            help="Hub repos, or patterns such as 'org/bert-*'. Default: all in hubport.yaml.",
        ),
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
    message: Annotated[
        str | None, Option("--message", "-m", help="The commit's title.", metavar="TEXT")
    ] = None,
    again: Annotated[
        bool, Option("--again", help="Convert a repo's own checkpoint even if that was done.")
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
        "message": message,
        "again": again,
    }
    # Only what was given, so that the rest may come from the file.
    given = {name: value for name, value in options.items() if value not in (None, False)}
    delivery = hubport.Delivery(**given)
    names = repos or []
    is_one = len(names) == 1 and not is_pattern(names[0])
    if not is_one and (source or recipe.sha256):
        raise hubport.UsageError("--from and --sha256 are for one model", hint="name its repo")
    project = open_project(config, required=not names)
    if is_one:
        pushed = _publish(names[0], project.job(names[0], source, recipe, delivery), terminal)
        terminal.finish(f"hubport verify {pushed.pr_url}" if pushed.pr_url else None)
        return

    def job_of(repo: str) -> "hubport.Job":
        place = recipe.keep_failed and recipe.keep_failed / repo.replace("/", "--")
        own = recipe.model_copy(update={"keep_failed": place}) if place else recipe
        return project.job(repo, None, own, delivery)

    def step(name: str, job: "hubport.Job") -> None:
        terminal.show(Rule(Text(name), align="left"), {})
        _publish(name, job, terminal)

    if names:
        sweep(names, job_of, _publish, terminal)
    else:
        jobs = {name: job_of(name) for name in project.models}
        for_each_model(
            jobs, step, terminal, failed="were not published", overview=views.publications
        )
    terminal.finish()


def _publish(repo: str, job: "hubport.Job", terminal: Terminal) -> "Pushed":
    with showing_failed_parity(terminal):
        result = hubport.publish(repo, job.source, job.recipe, job.delivery, progress=terminal)
    show_outcome(terminal, result.manifest.model, result.manifest.parity)
    dry_run = job.delivery.dry_run
    document = {"repo": repo, "dry_run": dry_run, **asdict(result.pushed)}
    terminal.show(views.push(repo, result.pushed, dry_run=dry_run), document)
    return result.pushed


@with_flags(flags.model, flags.variant)
def draft_mapping(
    source: Annotated[str, Argument(metavar="SOURCE", help=_SOURCE)],
    output: Annotated[Path, Option(metavar="FILE", help="The mapping file to write.")],
    config: Config = None,
    *,
    recipe: "hubport.Recipe",
    terminal: Terminal,
) -> None:
    """Write what --as finds as a file for --mapping, with its doubts as comments."""
    from hubport.pipeline import drafting

    source, recipe = resolve(source, recipe, config)
    drafted = drafting.draft_mapping(source, output, recipe, progress=terminal)
    lines = [f"Wrote {output}, which renames {drafted.renamed} tensors"]
    lines += [f"Left for you to settle there: {doubt}" for doubt in drafted.doubts]
    lines += [f"The checkpoint is still refused: {drafted.refusal}"] if drafted.refusal else []
    terminal.show(Text("\n".join(lines)), {"output": str(output), **asdict(drafted)})


@with_flags()
def families(plugin: Plugins = None, *, terminal: Terminal) -> None:
    """Show what converts, into which class, and against which reference it is verified."""
    from hubport.plugins import load_plugins
    from hubport.registry import all_families

    known = all_families(load_plugins(plugin or ()))
    rows = [tuple(getattr(family, key) for key in _FAMILY_COLUMNS) for family in known]
    entries = [
        {key: getattr(family, key) for key in (*_FAMILY_COLUMNS, "switches")} for family in known
    ]
    terminal.show(views.table(rows, styles=("bold", "bold", "", "", "dim")), {"families": entries})


for _command in (inspect, convert, verify, publish, scan, init, preflight, tag, families):
    app.add(_command)
app.add(list_models, "list")
app.add(draft_mapping, "map")
