import pytest

from hubport import registry
from hubport.errors import SourceError
from tests.docs.families import PAGE, with_current_table


@pytest.fixture
def recognised_by(monkeypatch):
    def find(*names, order=1):
        monkeypatch.setattr(registry, "FAMILIES", registry.FAMILIES[::order])
        for converter in registry.converters_of("tf1"):
            monkeypatch.setattr(converter, "recognises", lambda _, c=converter: c.NAME in names)
        return registry.find_converter("tf1", object())

    return find


@pytest.mark.parametrize("order", [1, -1])
def test_the_family_that_refines_the_others_wins_in_any_order(recognised_by, order):
    assert recognised_by("BERT", "ELECTRA", "ConvBERT", order=order).NAME == "ConvBERT"


def test_any_other_tie_is_refused(recognised_by):
    with pytest.raises(SourceError, match="several families: BERT and GPT-2"):
        recognised_by("BERT", "GPT-2")


def test_the_command_lists_every_family(cli):
    listed = cli("families", "--json").json["families"]

    assert [each["becomes"] for each in listed] == [each.becomes for each in registry.FAMILIES]
    assert "XLMRoberta" in cli("families").stdout


def test_the_table_in_the_docs_is_current():
    text = PAGE.read_text()

    assert text == with_current_table(text), "run `python -m tests.docs.families`"
