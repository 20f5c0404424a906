"""The model card, rendered from a manifest."""

import re
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hubport.errors import UsageError
from hubport.hub.card_section import SECTION_END, SECTION_START, new_card
from hubport.hub.markdown import FILTERS, render
from hubport.location import HUB_ID
from hubport.manifest import Manifest
from hubport.recipe import CardOptions
from hubport.targets import LIBRARIES

SECTIONS = {
    "verdict": "verdict.md.jinja",
    "parity": "evidence.md.jinja",
    "source": "source.md.jinja",
    "decisions": "decisions.md.jinja",
}
_REPO = rf"{HUB_ID.pattern}|\w[\w.-]*", "a Hub repo such as org/name"
_FORMS = {
    "license": (r"[a-z0-9][a-z0-9.+-]*", "a Hub licence identifier such as mit or apache-2.0"),
    "language": (r"[a-z]{2,3}|code|multilingual", "an ISO 639 code in lower case, or multilingual"),
    "tags": (r"\S.{0,99}", "a tag of one line and at most 100 characters"),
    "pipeline_tag": (r"[a-z0-9]+(-[a-z0-9]+)*", "a Hub pipeline tag such as summarization"),
    "base_model": _REPO,
    "datasets": _REPO,
}
_SANDBOX = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
_SANDBOX.filters.update(FILTERS)


def check_card_options(options: CardOptions) -> None:
    """Catch before the long work what the Hub would reject after it."""
    for key, given in options.given().items():
        pattern, expected = _FORMS[key]
        for value in given if isinstance(given, list) else [given]:
            if not re.fullmatch(pattern, str(value)):
                flag = f"--{key} " if key in ("license", "language") else f"--card {key}="
                raise UsageError(f"{flag}{value!r} is not {expected}")
    _read_template(options)


def with_card(manifest: Manifest, options: CardOptions) -> Manifest:
    """A copy of the manifest, in which these options override the recorded ones."""
    template = _read_template(options) or manifest.card_template
    return manifest.model_copy(
        update={"card": manifest.card | options.given(), "card_template": template}
    )


def render_card(manifest: Manifest, repo: str | None = None) -> str:
    """Without a `repo`, the usage example loads the folder that the card is in."""
    context = {"manifest": manifest, "model": manifest.model, "parity": manifest.parity}
    sections = {name: render(file, repo=repo, **context) for name, file in SECTIONS.items()}
    usage = f"{LIBRARIES[manifest.model.library].package}/usage.md.jinja"
    sections["usage"] = render(usage, repo=repo, **context)
    if manifest.card_template is None:
        body = render("card.md.jinja", repo=repo, model=manifest.model, **sections)
    else:
        body = _render_users_template(manifest, repo, sections)
    return new_card(_metadata(manifest), body)


def _metadata(manifest: Manifest) -> dict[str, Any]:
    model, given = manifest.model, dict[str, Any](manifest.card)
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
