"""`hubport init`: hubport.yaml and the workflows that publish it."""

import os
from pathlib import Path
from typing import Annotated

from rich.text import Text
from typer import Argument, Option

import hubport
from hubport.cli import flags, views
from hubport.cli.flags import with_flags
from hubport.cli.terminal import Terminal
from hubport.location import HUB_ID, public_form, scheme_of


@with_flags(flags.model, flags.variant, flags.parity, flags.writing)
def init(
    source: Annotated[
        str | None,
        Argument(metavar="[SOURCE]", help="The model's checkpoint. Default: look here."),
    ] = None,
    repo: Annotated[
        str | None, Option("--model", metavar="ORG/MODEL", help="The Hub repo to publish it to.")
    ] = None,
    action: Annotated[
        str | None,
        Option(metavar="OWNER/REPO@REF", help="The hubport on GitHub that the workflows use."),
    ] = None,
    one_job: Annotated[
        bool, Option("--one-job", help="Convert and push in one job, with no model artifact.")
    ] = False,
    sweep: Annotated[
        bool, Option("--sweep", help="Add the workflow for an organisation's stranded repos.")
    ] = False,
    *,
    recipe: "hubport.Recipe",
    terminal: Terminal,
) -> None:
    """Write hubport.yaml and the workflows that publish it, or add a model to that file."""
    from hubport.hub.card import check_card_options
    from hubport.project import FILE_NAME, scaffold

    if repo and not HUB_ID.fullmatch(repo):
        raise hubport.UsageError(f"--model {repo} is not a Hub repo such as org/model")
    check_card_options(recipe.card)
    workflows = scaffold.workflows(
        action or scaffold.ACTION_PLACEHOLDER, one_job=one_job, sweep=sweep
    )
    is_new = not os.path.lexists(FILE_NAME)
    is_added = not is_new and repo is not None and repo not in hubport.Project.load().models
    project = ""
    if is_new or is_added:
        entry = _entry(repo, source, recipe, terminal)
        project = scaffold.project_file(*entry)
        if is_added:
            scaffold.add_entry(Path(FILE_NAME), *entry)
    elif source or repo or recipe.model_fields_set:
        why = f"it has {repo} already" if repo else "--model must name its repo"
        terminal.notice(f"the model was not added to {FILE_NAME}: {why}")
    contents = {Path(FILE_NAME): project, **workflows}
    written = [path for path, text in contents.items() if scaffold.create(path, text)]
    written += [Path(FILE_NAME)] * is_added
    kept = [path for path in contents if path not in written]
    lines = [f"Wrote {path}" for path in written] + [f"Kept {path}, which exists" for path in kept]
    document = {"written": list(map(str, written)), "kept": list(map(str, kept))}
    terminal.show(Text("\n".join(lines)), document)

    if workflows.keys() & written:
        _explain_workflows(terminal, names_action=bool(action), one_job=one_job)


def _explain_workflows(terminal: Terminal, *, names_action: bool, one_job: bool) -> None:
    from hubport.project.scaffold import ACTION_PLACEHOLDER

    if not names_action:
        terminal.notice(
            f"in the workflows, replace OWNER and REF in {ACTION_PLACEHOLDER} with "
            "hubport's home on GitHub and a commit; --action fills them in"
        )
    terminal.notice("store a Hub write token as the repository secret HF_TOKEN")
    if not one_job:
        terminal.notice(
            "each model passes through an artifact, and a free private repository has 500 MB "
            "for those; --one-job writes a release workflow that needs none"
        )


def _entry(
    repo: str | None, given: str | None, recipe: "hubport.Recipe", terminal: Terminal
) -> "tuple[str, str, hubport.Recipe, hubport.Summary | None]":
    """The repo, the source and the options as they may be committed, and what the source is."""
    from hubport.project import FILE_NAME, scaffold

    model = _inspect(given, recipe, terminal)
    source = given or ("." if model else scaffold.EXAMPLE_SOURCE)
    if model:
        terminal.show(views.summary(model), {"model": model.model_dump(mode="json")})
    if scheme_of(source) is None:
        terminal.notice(f"a runner has only what is committed; else use {scaffold.EXAMPLE_SOURCE}")
    tokenizer, base = tuple(map(_public, recipe.tokenizer)), recipe.base and _public(recipe.base)
    public = recipe.model_copy(update={"tokenizer": tokenizer, "base": base})
    if (_public(source), tokenizer, base) != (source, recipe.tokenizer, recipe.base):
        terminal.notice(f"a URL's credentials and query may be secret, and are not in {FILE_NAME}")
    if not repo:
        terminal.notice(f"in {FILE_NAME}, replace {scaffold.REPO_PLACEHOLDER} with the Hub repo")
    return repo or scaffold.REPO_PLACEHOLDER, _public(source), public, model


def _inspect(
    source: str | None, recipe: "hubport.Recipe", terminal: Terminal
) -> "hubport.Summary | None":
    if source and scheme_of(source) == "release":
        terminal.notice(f"{source} is not inspected, because its release may not exist yet")
        return None
    try:
        return hubport.inspect(source or ".", recipe, progress=terminal)
    except hubport.SourceError as refusal:
        if source:
            raise
        terminal.notice(f"the entry is only an example, because of this: {refusal}")
        return None


def _public(location: str) -> str:
    if scheme_of(location) not in ("http", "https", "s3", "gs"):
        return location
    url, mark, sha256 = location.partition("#sha256=")
    return public_form(url) + mark + sha256
