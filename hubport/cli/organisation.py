"""Many repos at once: `hubport scan`, and `hubport publish` with a pattern or several names."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated

from rich.console import Group
from rich.rule import Rule
from rich.text import Text
from typer import Argument

import hubport
from hubport.cli import views
from hubport.cli.flags import with_flags
from hubport.cli.project import for_each_model
from hubport.cli.terminal import Terminal, printable
from hubport.location import is_pattern

Publish = Callable[[str, "hubport.Job", Terminal], object]


@with_flags()
def scan(
    owner: Annotated[
        str, Argument(metavar="ORG", help="An organisation or user, or a pattern: 'org/bert-*'.")
    ],
    *,
    terminal: Terminal,
) -> None:
    """Show the repos that transformers 5 cannot load. With --json, those to do are a job matrix."""
    from hubport.pipeline.scanning import batches

    stranded = hubport.scan(owner, progress=terminal)
    rows = [("Repo", "Converts", "Pull request", "")] if stranded else []
    rows += [(each.repo, each.converts, each.pull_request or "none", each.why) for each in stranded]
    pending = [each.repo for each in stranded if each.is_pending]
    counts = Counter(each.converts for each in stranded)
    total = (
        f"transformers 5 cannot load {len(stranded)}. Of those, hubport converts {counts['yes']} "
        f"and perhaps {counts['perhaps']} more; {len(pending)} need a pull request."
    )
    matrix = [{"batch": n, "models": " ".join(b)} for n, b in enumerate(batches(pending), 1)]
    table = views.table(rows, styles=("bold", "", "", "dim"))
    terminal.show(Text(total) if terminal.is_quiet else Group(table, total), {"include": matrix})
    pattern = owner if "/" in owner else f"{owner}/*"
    terminal.finish(f"hubport publish '{pattern}'" if pending else None)


def sweep(
    names: list[str], job_of: "Callable[[str], hubport.Job]", publish: Publish, terminal: Terminal
) -> None:
    """Publish each repo that is named, and each stranded one that a pattern matches."""
    from hubport.hub.account import asking_once
    from hubport.hub.download import temporary_downloads
    from hubport.pipeline.scanning import reason_to_skip

    matched: dict[str, hubport.Stranded] = {}
    for name in names:
        if is_pattern(name):
            matched |= {each.repo: each for each in hubport.scan(name, progress=terminal)}
    named = [name for name in names if not is_pattern(name)]
    jobs = {repo: job_of(repo) for repo in (*named, *matched)}

    def step(repo: str, job: "hubport.Job") -> None:
        if repo not in named and (reason := reason_to_skip(matched[repo], job, terminal)):
            terminal.show(Text(end=""), {"state": "skipped", "message": f"skipped: {reason}"})
            return
        terminal.show(Rule(Text(printable(repo)), align="left"), {})
        with temporary_downloads():
            publish(repo, job, terminal)

    if not jobs:
        terminal.show(Text("Nothing to do: transformers 5 loads every such repo."), {"models": []})
        return
    with asking_once():
        for_each_model(
            jobs, step, terminal, failed="were not published", overview=views.publications
        )
