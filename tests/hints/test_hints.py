"""Whoever follows a hint that names a flag gets past the error. The cases are in cases.py."""

import inspect
import re
import shlex
import shutil
import traceback
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from unittest.mock import patch

import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification
from typer.testing import CliRunner

from hubport.cli.commands import app
from hubport.errors import HubportError
from tests.hints.cases import CASES, NOT_FOLLOWED
from tests.hints.scanning import FLAG, PACKAGE, hints_with_flags
from tests.ordinary_sources import WORDS, write_lines

pytestmark = pytest.mark.xdist_group("hints")


def refusals_of(arguments):
    """The errors that a command shows, each with the lines of code that raised it."""
    raised, init = {}, HubportError.__init__

    def recording(error, *arguments, **options):
        init(error, *arguments, **options)
        stack = traceback.walk_stack(inspect.currentframe())
        raised[error] = {(frame.f_code.co_filename, line) for frame, line in stack}

    with patch.object(HubportError, "__init__", recording):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    shown = "".join(result.stderr.split()) if result.exit_code else ""
    return {
        error: lines
        for error, lines in raised.items()
        if "".join((error.hint or error.message).split()) in shown
    }


def save_classifier(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 8, "max_position_embeddings": 48}
    shape = {"vocab_size": len(WORDS), "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(**sizes, **shape, id2label=dict(enumerate("abc")))
    BertForSequenceClassification(config).save_pretrained(folder)
    write_lines(folder / "vocab.txt", WORDS)
    return folder


@pytest.fixture(scope="module")
def follow(forged, tmp_path_factory):
    """Gives the errors that a case meets at first, and those after each way of following them."""
    classifier = save_classifier(tmp_path_factory.mktemp("classifier"))

    @cache
    def follow(case):
        module, _, name = case.source.partition("/")
        original = forged(module) / name if name else classifier
        root = tmp_path_factory.mktemp("case")
        source = shutil.copytree(original, root / "source")

        def argument(word):
            if word.startswith("@"):
                return str(shutil.copy(original / word[1:], root / "given"))
            return word.format(source=source, original=original, out=root / "out")

        def run(flags):
            return refusals_of([argument(word) for word in shlex.split(f"{case.command} {flags}")])

        with ExitStack() as stack:
            for change in case.changes:
                if isinstance(made := change(source), AbstractContextManager):
                    stack.enter_context(made)
            return run(case.first), [run(flags) for flags in case.then]

    return follow


def followed(case, errors):
    """Those errors whose hint names a flag that the case then adds, changes or leaves out."""
    changed = set()
    for flags in case.then:
        before, after = (set(re.split(" (?=--)", each)) for each in (case.first, flags))
        changed |= set(FLAG.findall(" ".join(before ^ after)))
    return [error for error in errors if changed & set(FLAG.findall(error.hint or ""))]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_following_the_hint_changes_the_error(follow, case):
    first, later = follow(case)

    assert followed(case, first), f"no hint names the flags of this case: {[*map(str, first)]}"
    for errors in later:
        again = {text for error in errors for text in (error.message, error.hint)}
        assert [str(e) for e in followed(case, first) if again & {e.message, e.hint}] == []


def test_every_hint_that_names_a_flag_has_a_case(follow):
    reached = set()
    for case in CASES:
        first, _ = follow(case)
        reached.update(*(first[error] for error in followed(case, first)))
    lacking = [
        site
        for site in hints_with_flags()
        if not any((str(PACKAGE / site.file), line) in reached for line in site.lines)
    ]

    def excused(site, entry):
        return site.file == entry[0] and entry[1] in site.text

    new = [str(site) for site in lacking if not any(excused(site, each) for each in NOT_FOLLOWED)]
    assert not new, "add a line to CASES in tests/hints/cases.py for:\n" + "\n".join(new)
    assert [each for each in NOT_FOLLOWED if not any(excused(s, each) for s in lacking)] == []
