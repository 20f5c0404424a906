"""Results as a person reads them in the terminal."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

import hubport
from hubport.cli.terminal import Terminal, printable

if TYPE_CHECKING:
    from hubport import Check, Report, Summary
    from hubport.hub.push import Pushed
    from hubport.parity.report import Example

GAUGE_CELLS = 9
AGREEING_SHOWN, INPUT_SHOWN = 10, 200
_VERDICT_STYLES = {"passed": "bold green", "failed": "bold red", "unverified": "bold yellow"}


def summary(model: "Summary") -> RenderableType:
    stored = " and ".join(model.stored_dtypes)
    rows = [
        ("Source", model.origin),
        ("Target", f"{model.architecture} for {model.task}" if model.task else model.architecture),
        ("Weights", f"{model.parameters:,} parameters, stored as {stored}"),
        *([] if model.has_tokenizer else [("Tokenizer", "none")]),
        *(("Edit", edit) for edit in model.edits),
        *(("Dropped", f"{group.count} × {group.because}") for group in model.dropped),
        *(("Filled", f"{', '.join(group.names)} with {group.because}") for group in model.filled),
        *(("Assumed", f"{key} = {json.dumps(value)}") for key, value in model.assumed.items()),
        *([("Left out", ", ".join(model.left_out))] if model.left_out else []),
        *(("Note", note) for note in model.notes),
    ]
    return table(rows, styles=("bold", ""))


def config(model: "Summary") -> RenderableType:
    rows = (
        (key, json.dumps(entry.value, ensure_ascii=False), entry.origin)
        for key, entry in model.config.items()
    )
    return Group("", table(rows, styles=("", "cyan", "dim")), *_caveats(model))


def show_outcome(terminal: Terminal, model: "Summary", report: "Report | None") -> None:
    document: dict[str, Any] = {
        "verdict": report.verdict if report else "unverified",
        "unproved": model.unproved,
        "warnings": model.warnings,
        "model": model.model_dump(mode="json"),
        "parity": report and report.model_dump(mode="json"),
        "verdicts": report.verdicts if report else {},
    }
    if report and report.own_inputs:
        document["texts"] = [each.model_dump() for each in report.own_inputs]
    if not terminal.is_quiet:
        terminal.show(Group(summary(model), "", *(_checks(model, report) if report else ())), {})
    terminal.show(_outcome(model, report), document)


@contextmanager
def showing_failed_parity(terminal: Terminal) -> Iterator[None]:
    try:
        yield
    except hubport.ParityError as failure:
        show_outcome(terminal, failure.model, failure.report)
        raise
    except hubport.UnprovedError:
        terminal.show(Text(end=""), {"verdict": "unverified"})
        raise


def _checks(model: "Summary", report: "Report") -> list[RenderableType]:
    checks = Table.grid(Column(), Column(), Column(no_wrap=True), Column(), padding=(0, 1))
    for check in report.checks:
        mark = Text("ok", "green") if check.passed else Text("FAIL", "bold red")
        checks.add_row(mark, printable(check.name), _gauge(check), printable(check.finding))
    remarks = [f"Known exception: {printable(exception)}" for exception in report.exceptions]
    remarks += [f"In the reference: {printable(patch)}" for patch in report.patches]
    if report.gpu_failure:
        remarks.append(f"Repeated on the CPU. On the GPU, {printable(report.gpu_failure)}")
    if report.coverage:
        remarks.append(f"Compared: {printable(report.covered)}")
    if report.rounding_drift is not None:
        remarks.append(
            f"Rounding to {model.rounded_to} alone moves the original's outputs "
            f"by {report.rounding_drift:.1e} of their scale."
        )
    return [checks, *remarks, "", *_own_inputs(report.own_inputs)]


def _outcome(model: "Summary", report: "Report | None") -> RenderableType:
    if report is None:
        return Group(_verdict("unverified", "nothing was compared"), *_caveats(model))
    how = f"against {report.reference}, on {report.device}"
    verdict = _verdict(
        report.verdict, f"hashes only: {report.hashes_only}" if report.hashes_only else how
    )
    return Group(verdict, *_aspects(report), *_caveats(model))


def _aspects(report: "Report") -> Iterator[RenderableType]:
    from hubport.parity.report import TEXTS_SHOWN

    if not report.verdicts:
        return
    parts = (Text.assemble(f"{a} ", (v, _VERDICT_STYLES[v])) for a, v in report.verdicts.items())
    yield Text("  ") + Text(", ").join(parts)
    if "failed" in report.verdicts.values():
        yield f"In short: {report.in_words}{':' if report.differing_texts else '.'}"
    if report.differing_texts:
        yield _side_by_side(report.differing_texts[:TEXTS_SHOWN], "Text")


def _own_inputs(examples: "list[Example]") -> list[RenderableType]:
    """All that differ, after a few that agree. `--json` has the rest."""
    if not examples:
        return []
    agreeing = [each for each in examples if each.agrees]
    shown = [*agreeing[:AGREEING_SHOWN], *(each for each in examples if not each.agrees)]
    heading = f"Your inputs: {len(agreeing)} of {len(examples)} agree"
    more = f"; the first {AGREEING_SHOWN} of those are shown" if agreeing[AGREEING_SHOWN:] else ""
    return [Text(heading + more, "bold"), _side_by_side(shown, "Input"), ""]


def _side_by_side(examples: "list[Example]", subject: str) -> Table:
    grid = Table(box=None, padding=(0, 1), header_style="dim")
    for heading in ("", subject, "The original", "This model"):
        grid.add_column(heading, overflow="fold")
    for each in examples:
        mark = Text("=", "green") if each.agrees else Text("≠", "bold red")
        cells = (each.input[:INPUT_SHOWN], each.original, each.converted)
        grid.add_row(mark, *(Text(printable(cell)) for cell in cells))
    return grid


def push(repo: str, pushed: "Pushed", *, dry_run: bool) -> RenderableType:
    if not pushed.changed:
        return Text(f"Nothing to do: {pushed.pr_url or repo} has this model already.")
    if not dry_run:
        return Text(
            f"Pull request: {pushed.pr_url}"
            if pushed.pr_url
            else f"Committed to {repo}: {pushed.commit}"
        )
    changes = {"add": pushed.added, "update": pushed.updated, "delete": pushed.deleted}
    lines = [f"  {verb} {name}" for verb, names in changes.items() for name in names]
    new = ", a new repo," if pushed.created_repo else ""
    return Text("\n".join([f"Dry run. Publishing to {repo}{new} would:", *lines]))


def publications(results: Iterable[Mapping[str, Any]]) -> RenderableType:
    """A row for each model, from its JSON document."""

    def ending(result: Mapping[str, Any]) -> str:
        if "error" in result:
            return f"error: {result['error']['message'].splitlines()[0]}"
        if "changed" not in result:
            return str(result["message"])
        if not result["changed"]:
            return "unchanged"
        return "would change" if result["dry_run"] else str(result["pr_url"] or result["commit"])

    rows = ((each["repo"], each.get("verdict", "-"), ending(each)) for each in results)
    return Group("", table(rows, styles=("bold", "", "")))


def table(rows: Iterable[tuple[str, ...]], *, styles: tuple[str, ...]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for style in styles:
        grid.add_column(style=style, overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    return grid


def _gauge(check: "Check") -> Text:
    """The error on a log scale, from a thousandth of the tolerance, which the line marks."""
    if check.error is None or not check.tolerance:
        return Text()
    decades = math.log10(max(check.error / check.tolerance, 1e-3)) + 3
    filled = min(GAUGE_CELLS, math.ceil(decades * GAUGE_CELLS / 3))
    bar = Text("#" * filled, "green" if check.passed else "red")
    return Text.assemble(
        bar, ("." * (GAUGE_CELLS - filled), "dim"), "|", ("" if check.passed else ">", "red")
    )


def _verdict(verdict: str, how: str) -> Text:
    return Text.assemble("Verdict: ", (verdict, _VERDICT_STYLES[verdict]), f" ({printable(how)})")


def _caveats(model: "Summary") -> list[Text]:
    kinds = {
        ("Plug-in: ", "bold"): [str(each) for each in (model.plugin, model.user_dir) if each],
        ("Warning: ", "bold yellow"): model.warnings,
        ("Unproved: ", "yellow"): model.unproved,
    }
    return [Text.assemble(kind, printable(item)) for kind, items in kinds.items() for item in items]
