import pytest

from hubport.errors import UsageError
from hubport.hub.card_section import SECTION_END, SECTION_START, merge_card, read_metadata
from tests.hub.folders import card

OURS = card("New.", tags=["roberta"])
SECTION = f"{SECTION_START}\nNew.\n{SECTION_END}"


@pytest.mark.parametrize("existing", [None, "", "\n", OURS])
def test_our_card_stands_alone_where_there_is_no_other(existing):
    assert merge_card(existing, OURS) == OURS


@pytest.mark.parametrize(
    "text",
    ["# Title", "# Title\r\n\r\n  ", "a\n\n---\nb: c\n---\n", f"We use `{SECTION_START}`.\n"],
)
def test_the_section_is_appended_once(text):
    merged = merge_card(text, OURS)

    assert merged.startswith(f"---\nlibrary_name: transformers\ntags:\n- roberta\n---\n{text}")
    assert merged.endswith(f"\n\n{SECTION}\n")
    assert merge_card(merged, OURS) == merged


def test_the_section_is_replaced_in_place():
    before = "---\r\ntags: [ a, roberta ] # ours\r\nlibrary_name: 'transformers'\r\n---\r\nTop\r\n"
    existing = f"{before}{SECTION_START}\r\nOld.\r\n{SECTION_END}\r\nBottom"

    assert merge_card(existing, OURS) == f"{before}{SECTION}\r\nBottom"


def test_only_the_keys_that_change_are_rewritten():
    kept = "# Legal said so.\nlicense: 'mit'\nlanguage: [no, en]\n"
    existing = f"---\ntags:\n  - a\n{kept}library_name: fairseq\n---\n"

    expected = f"---\ntags:\n- a\n- roberta\n{kept}library_name: transformers\n---\n"
    assert merge_card(existing, OURS).startswith(expected)


@pytest.mark.parametrize(
    "header",
    ["{tags: [a], x: [a]}", "tags: &same [a]\nx: *same", "tags:\n\n- a\nx: [a]", "tags: a\nx: [a]"],
)
def test_metadata_is_merged_however_it_is_spelled(header):
    merged = read_metadata(merge_card(f"---\n{header}\n---", OURS))

    assert merged == {"tags": ["a", "roberta"], "x": ["a"], "library_name": "transformers"}


@pytest.mark.parametrize(
    "existing",
    [
        f"{SECTION_START}\nTheir text",
        f"{SECTION_END}\nTheir text\n{SECTION_START}",
        f"{SECTION}\nTheir text\n{SECTION}",
        "---\ntags: [\n---\n",
        "---\nTheir text\n---\n",
    ],
)
def test_a_card_that_could_lose_text_is_refused(existing):
    with pytest.raises(UsageError, match=r"README\.md"):
        merge_card(existing, OURS)
