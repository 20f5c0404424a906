"""No error takes more than a screen."""

import errno
import os
import shutil

import pytest

import hubport
from hubport import Recipe, RuntimeSetupError, SourceError, convert, inspect
from hubport.errors import Refusals

SCREEN_LINES, SCREEN_CHARACTERS = 24, 2500


@pytest.fixture
def failing(cli, monkeypatch):
    """Runs a command that raises `error`, and gives what the terminal and `--json` show."""

    def failing(error):
        def fail(*_, **__):
            raise error

        monkeypatch.setattr(hubport, "inspect", fail)
        run = cli("inspect", "model.pt", "--json")
        shown = run.json["error"]
        texts = run.stderr, f"{shown['message']}\n{shown['hint']}"
        for text in texts:
            assert len(text) <= SCREEN_CHARACTERS
            assert len(text.splitlines()) <= SCREEN_LINES
        return texts

    return failing


def refusal(causes):
    refusals = Refusals()
    for number, cause in enumerate(causes):
        refusals.add(cause, hint=f"cure {number}")
    with pytest.raises(SourceError) as raised:
        refusals.raise_if_any()
    return raised.value


@pytest.mark.parametrize(
    "middle",
    ["x" * 10**5, "\n" * 10**4, ("x" * 999 + "\n") * 99, "\x1b" * 1500],
    ids=["one line", "many lines", "both", "escapes"],
)
def test_an_error_keeps_its_start_its_end_and_its_hint(failing, middle):
    for text in failing(SourceError(f"start{middle}end", hint=f"try{'y' * 10**4}this")):
        assert all(word in text for word in ("start", "end\n", "try", "this"))
    for text in failing(ValueError(f"start{middle}end")):
        assert all(word in text for word in ("start", "end\n", "defect"))


def test_one_long_cause_does_not_crowd_out_the_others(failing):
    causes = [f"cause {number}" + " name" * 10**4 * (number % 4 == 1) for number in range(12)]

    for text in failing(refusal(causes)):
        assert all(f"cause {n}" in text and f"(cure {n})" in text for n in range(12))


def test_causes_that_do_not_fit_are_counted(failing):
    error = refusal(f"cause {number}" for number in range(500))

    for text in failing(error):
        assert text.count("(cure ") == 18
        assert "482 more lines" in text
    assert str(error).count("(cure ") == 500


def test_a_missing_library_is_no_defect(failing):
    for text in failing(ModuleNotFoundError(name="transformers")):
        assert "needs transformers, which is not installed" in text


def test_a_wrong_count_of_many_labels(roberta):
    labels = [f"label{number}" for number in range(30_000)]

    with pytest.raises(SourceError, match=r"30000 labels: label0, .*label29999 \(give") as raised:
        inspect(roberta / "classifier", Recipe(labels=labels))
    assert len(str(raised.value)) < 300


def test_a_full_temporary_folder(example, out, monkeypatch):
    def copy_to_a_full_disk(source, target, **_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), target)

    monkeypatch.setattr(shutil, "copyfile", copy_to_a_full_disk)

    with pytest.raises(RuntimeSetupError, match=r"No space left.*TMPDIR") as raised:
        convert(example, out)
    assert len(str(raised.value)) < 400
    assert not out.exists()
