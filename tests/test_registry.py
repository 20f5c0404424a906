from dataclasses import replace
from pathlib import Path

import pytest

import hubport.families
from hubport.errors import SourceError
from hubport.registry import all_families, choose_family, families_of
from hubport.sources.checkpoint import Checkpoint
from tests.docs.families import PAGE, with_current_table


def chosen_among(*matching, order=1):
    families = [
        replace(each, reads=Checkpoint, matches=lambda _, name=each.name: name in matching)
        for each in families_of("tf1")[::order]
    ]
    return choose_family(Checkpoint(Path("model.ckpt"), {}), families).name


@pytest.mark.parametrize("order", [1, -1])
def test_the_family_that_refines_the_others_wins_in_any_order(order):
    assert chosen_among("bert", "electra", "convbert", order=order) == "convbert"


def test_any_other_tie_is_refused():
    with pytest.raises(SourceError, match="several families: bert and gpt2"):
        chosen_among("bert", "gpt2")


def test_a_family_is_called_like_its_folder():
    folders = Path(hubport.families.__file__).parent.glob("*/*/__init__.py")

    assert {(each.framework, each.name) for each in all_families()} == {
        path.parts[-3:-1] for path in folders
    }


def test_the_command_lists_every_family(cli):
    listed = cli("families", "--json").json["families"]

    assert [each["becomes"] for each in listed] == [each.becomes for each in all_families()]
    assert "XLMRoberta" in cli("families").stdout


def test_the_table_in_the_docs_is_current():
    text = PAGE.read_text()

    assert text == with_current_table(text), "run `python -m tests.docs.families`"
