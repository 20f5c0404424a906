"""Renders hubport's templates, in which names from a checkpoint stay plain text."""

import json
import re
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from hubport.manifest import EVIDENCE_NAME, PLOT_NAME
from hubport.parity.report import TEXTS_SHOWN
from hubport.targets import LIBRARIES

LONGEST_VALUE = 120


def plain_text(text: object) -> str:
    """Make a name from a checkpoint harmless as Markdown or HTML."""
    one_line = " ".join(str(text).split())
    escaped = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", one_line.replace("&", "&amp;"))
    return escaped.replace("<", "&lt;")


def code(text: object) -> str:
    """Inline code that no content can break out of, in a table or outside one."""
    return "`" + " ".join(re.sub(r"[`|]", " ", str(text)).split()) + "`"


def brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_VALUE else text[:LONGEST_VALUE] + "…"


FILTERS = {"plain": plain_text, "code": code, "brief": brief}
ENVIRONMENT = Environment(
    loader=ChoiceLoader([PackageLoader("hubport.hub"), PackageLoader("hubport", "targets")]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
ENVIRONMENT.filters.update(FILTERS)
ENVIRONMENT.globals.update(
    EVIDENCE_NAME=EVIDENCE_NAME, PLOT_NAME=PLOT_NAME, LIBRARIES=LIBRARIES, TEXTS_SHOWN=TEXTS_SHOWN
)


def render(template: str, **context: Any) -> str:
    return single_spaced(ENVIRONMENT.get_template(template).render(context)).strip()


def single_spaced(text: str) -> str:
    """Without the runs of blank lines that a template's unused parts leave."""
    return re.sub(r"\n{3,}", "\n\n", text)
