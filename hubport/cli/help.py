"""Help in plain text. Typer's boxed help takes as long to import as all else that `--help` does."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from typer import Typer
from typer.core import TyperArgument, TyperCommand


class Commands(Typer):
    def __init__(self, description: str | None, *, is_top: bool = False) -> None:
        super().__init__(
            help=description,
            no_args_is_help=True,
            add_completion=is_top,
            rich_markup_mode=None,
            context_settings={"help_option_names": ["-h", "--help"]},
        )

    def add(self, command: Callable[..., None], name: str | None = None) -> None:
        """The list of commands shows its whole docstring, which Typer would cut to a line."""
        self.command(name, cls=_InSections, short_help=command.__doc__)(command)


class _InSections(TyperCommand):
    """An argument is shown as its metavar, without the brackets and the type that Typer adds."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(p.metavar) for p in self.params if isinstance(p, TyperArgument))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((parameter.metavar, parameter.help))
            elif row := parameter.get_help_record(ctx):
                sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)
