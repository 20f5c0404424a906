"""The model card, rendered from a manifest."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hubport.errors import UsageError
from hubport.hub.card_metadata import check_forms, front_matter
from hubport.hub.card_section import SECTION_END, SECTION_START, new_card
from hubport.hub.extras import add_extras, check_extras
from hubport.hub.markdown import FILTERS, render
from hubport.hub.prose import Prose, digest_of, has_own_text, has_own_title
from hubport.manifest import CARD_NAME, Manifest
from hubport.progress import SILENT, Progress
from hubport.recipe import CardOptions
from hubport.targets import LIBRARIES

if TYPE_CHECKING:  # converting does without the Hub's client
    from hubport.hub.revision import Revision

SECTIONS = {
    "verdict": "verdict.md.jinja",
    "parity": "evidence.md.jinja",
    "source": "source.md.jinja",
    "decisions": "decisions.md.jinja",
}
_SANDBOX = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_SANDBOX.filters.update(FILTERS)


def check_card_options(options: CardOptions) -> None:
    """Catch before the long work what the Hub would reject after it."""
    check_forms(options.given())
    check_extras(options.files)
    if options.readme:
        Prose.of_readme(options.readme)
    _read_template(options)


def with_card(manifest: Manifest, options: CardOptions) -> Manifest:
    """A copy of the manifest, in which these options override the recorded ones."""
    template = _read_template(options) or manifest.card_template
    return manifest.model_copy(
        update={"card": manifest.card | options.given(), "card_template": template}
    )


def check_edits(earlier: Path, options: CardOptions) -> None:
    """Refuse now the edits to the card of an `earlier` conversion that could not be kept."""
    if not options.readme:
        _edits_in(earlier, SILENT)


def write_card(
    manifest: Manifest,
    folder: Path,
    options: CardOptions,
    earlier: Path | None,
    progress: Progress,
    main: "Revision | None" = None,
) -> Manifest:
    """Write the card, the author's further files and hubport.json.

    What the author added to the card of the `earlier` conversion stays, unless `options` name a
    README to take its place. `main` is that of the repo that the folder is for.
    """
    prose = Prose.of_readme(options.readme) if options.readme else _edits_in(earlier, progress)
    manifest = with_card(manifest, options)
    repo, is_titled = (main.repo, has_own_title(main.card or "")) if main else (None, False)
    card = render_card(manifest, repo, has_title=not (is_titled or (prose and prose.above)))
    if prose:
        overruled = front_matter(options.given(), "", None)
        title = None if main is None or has_own_text(main.card or "") else _name(manifest, repo)
        card = prose.around(card, title, overruled, marked=main is not None)
    extras = add_extras([*_extras_in(earlier), *options.files], folder, manifest.hashes)
    manifest = manifest.model_copy(update={"extras": extras, "card_section": digest_of(card)})
    manifest.write(folder)
    (folder / CARD_NAME).write_bytes(card.encode())
    return manifest


def render_card(manifest: Manifest, repo: str | None = None, *, has_title: bool = True) -> str:
    """Without a `repo`, the usage example loads the folder that the card is in."""
    context = {"manifest": manifest, "model": manifest.model, "parity": manifest.parity}
    sections = {name: render(file, repo=repo, **context) for name, file in SECTIONS.items()}
    usage = f"{LIBRARIES[manifest.model.library].package}/usage.md.jinja"
    sections["usage"] = render(usage, repo=repo, **context)
    if manifest.card_template is None:
        title = _name(manifest, repo) if has_title else None
        body = render("card.md.jinja", title=title, model=manifest.model, **sections)
    else:
        body = _render_users_template(manifest, repo, sections)
    return new_card(_metadata(manifest, repo), body)


def _edits_in(folder: Path | None, progress: Progress) -> Prose | None:
    manifest = folder and Manifest.find(folder)
    if not (folder and manifest and (folder / CARD_NAME).is_file()):
        return None
    forms = (render_card(manifest, has_title=each) for each in (True, False))
    prose = Prose.of_edited(folder / CARD_NAME, manifest.card_section, forms, progress)
    return None if prose == Prose() else prose


def _extras_in(folder: Path | None) -> list[Path]:
    manifest = folder and Manifest.find(folder)
    return (
        [folder / n for n in manifest.extras if (folder / n).is_file()]
        if folder and manifest
        else []
    )


def _name(manifest: Manifest, repo: str | None) -> str:
    return repo.split("/")[-1] if repo else manifest.model.architecture


def _metadata(manifest: Manifest, repo: str | None) -> dict[str, Any]:
    model = manifest.model
    given = front_matter(manifest.card, _name(manifest, repo), model.task)
    tags = ["hubport", *LIBRARIES[model.library].card_tags, *given.pop("tags", ())]
    task = {"pipeline_tag": model.task} if model.task else {}
    return {"library_name": model.library, **task, "tags": list(dict.fromkeys(tags)), **given}


def _render_users_template(manifest: Manifest, repo: str | None, sections: dict[str, str]) -> str:
    """It gets a sandbox and plain data, because it may have come with a stranger's folder."""
    try:
        template = _SANDBOX.from_string(manifest.card_template or "")
        body = template.render(repo=repo, manifest=manifest.model_dump(mode="json"), **sections)
    except Exception as error:  # a template can fail as any program can
        raise UsageError(f"the card's template cannot be rendered: {error}") from None
    if SECTION_START in body or SECTION_END in body:
        raise UsageError("the card's template may not hold hubport's section markers")
    verdict = sections["verdict"]
    return body.strip() if verdict in body else f"{verdict}\n\n{body.strip()}"


def _read_template(options: CardOptions) -> str | None:
    if options.template is None:
        return None
    try:
        _SANDBOX.parse(text := options.template.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, TemplateError) as error:
        raise UsageError(f"cannot read the card's template {options.template}: {error}") from None
    return text
