import json
import re

import pytest
import yaml

from hubport.errors import UsageError
from hubport.hub.card_section import SECTION_END, SECTION_START, merge_card, read_metadata
from tests.hub.folders import card

OURS = card("New.", tags=["roberta"])
SECTION = f"{SECTION_START}\nNew.\n{SECTION_END}"


def crlf(text):
    return text.replace("\n", "\r\n")


@pytest.mark.parametrize("existing", [None, "", "\n", "\ufeff", OURS])
def test_our_card_stands_alone_where_there_is_no_other(existing):
    assert merge_card(existing, OURS) == OURS


@pytest.mark.parametrize(
    "text",
    ["# Title", "# Title\n\r\n  ", "a\n\n---\nb: c\n---\n", f"We use `{SECTION_START}`.\n"],
)
def test_the_section_is_appended_once(text):
    merged = merge_card(text, OURS)

    assert merged.startswith(f"---\nlibrary_name: transformers\ntags:\n- roberta\n---\n{text}")
    assert merged.endswith(f"\n\n{SECTION}\n")
    assert merge_card(merged, OURS) == merged


def test_the_section_is_replaced_in_place():
    before = "---\r\ntags: [ a, roberta ] # ours\r\nlibrary_name: 'transformers'\r\n---\r\nTop\r\n"
    existing = f"{before}{SECTION_START}\r\nOld.\r\n{SECTION_END}\r\nBottom"

    assert merge_card(existing, OURS) == f"{before}{crlf(SECTION)}\r\nBottom"


# Their metadata, with «what hubport adds» and ⟦what it takes away⟧.
EDITS = [
    "language:\n- no\n«- en\n»license: mit\n",
    "language:\n  - no  # Bokmål\n\n  # More\n  - 'on'\n«  - en\n»\n# Legal\nlicense: mit\n",
    "language:\n-   1.10\n-   2020-01-01\n-   010\n«-   en\n»license: mit\n",
    'language: [ no,"sv"«, en» , ] # ours\nlicense: mit\n',
    "language: [\n  no«, en»  # ours\n]\nlicense: mit\n",
    "language: [«en»]\nlicense: mit\n",
    "language: «[»no«, en]» # ours\nlicense: mit\n",
    "language: «['»no, sv«', en]»\nlicense: mit\n",
    "language:« [en]» # to do\nlicense: ⟦~⟧«mit»\n",
    "'language' :\t[no«, en»]\t\nlicense:   ⟦\"other\"⟧«mit»   # Legal\n",
    "license: ⟦>\n  other⟧«mit»\n\nlanguage:\n- name: é🙂\n  code: |\n    no\n«- en\n»",
    "a: &nordic no\nlanguage: &all\n- *nordic\n«- en\n»b: *nordic\nlicense: mit\n",
    "language: &all [sv«, en»]\nb: ⟦*all⟧«[sv]»\nlicense: mit\n",
    "a: &all\n- sv\nlanguage: ⟦*all⟧«[sv, en]»\nlicense: mit\n",
    "a: &base {license: other}\n<<: *base\nlanguage: en\n«license: mit\n»",
    "{x: no, language: [no«, en»]«, license: mit»}\n",
    "  x: yes\n  widget:\n  - text: |+\n      Hi\n\n«  language:\n  - en\n  license: mit\n»",
    "x: .nan\n«language:\n- en\nlicense: mit\n»...\n",
    "# Nothing yet\n«language:\n- en\nlicense: mit\n»",
    "«language:\n- en\nlicense: mit\n»",
]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("saved", [str, crlf, "\ufeff{}".format], ids=["lf", "crlf", "bom"])
def test_what_hubport_does_not_change_stays_as_written(edit, saved):
    ours = f"---\nlanguage: [en]\nlicense: mit\n---\n{SECTION}\n"
    before, after = re.sub("«[^»]*»|[⟦⟧]", "", edit), re.sub("⟦[^⟧]*⟧|[«»]", "", edit)

    merged = merge_card(saved(f"---\n{before}---"), ours)

    assert merged == saved(f"---\n{after}---\n\n{SECTION}\n")
    assert merge_card(merged, ours) == merged


def test_a_card_from_notepad_gains_metadata_after_its_bom():
    merged = merge_card("\ufeff# Title\r\nText", OURS)

    header = "---\nlibrary_name: transformers\ntags:\n- roberta\n---\n"
    assert merged == crlf(f"\ufeff{header}# Title\nText\n\n{SECTION}\n")


def test_metadata_is_read_as_yaml_1_2():
    written = "[no, on, Yes, 2020-01-01, 1:30, 1_000, =, 1.10, 1e3, 010, 0o10, true, ~]"
    texts = ["no", "on", "Yes", "2020-01-01", "1:30", "1_000", "="]

    assert read_metadata(f"---\nx: {written}\n---")["x"] == [*texts, 1.1, 1e3, 10, 8, True, None]


def test_what_hubport_adds_is_text_in_both_versions_of_yaml():
    tags = ["no", "1e3", "0o7", "1.10", "2020-01-01", "a, b", "arxiv:1907.11692", "#1"]

    merged = merge_card("---\ntags: [a]\n---\n", f"---\ntags: {json.dumps(tags)}\n---\n{SECTION}")

    assert read_metadata(merged) == yaml.safe_load(merged.split("---")[1]) == {"tags": ["a", *tags]}


def test_norwegian_on_the_hub_is_the_language_that_was_asked_for(hub, publish):
    theirs = "---\nlanguage:\n- no\nlibrary_name: transformers\n---\n"
    hub.seed("acme/model", {"README.md": theirs})

    assert [publish(direct=True, language=["no"]).changed for _ in range(2)] == [True, False]
    assert hub.read("acme/model", "README.md").decode().startswith(theirs)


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
        "---\nx: !!bool maybe\n---\n",
        "---\nx: &x [*x]\n---\n",
        "---\nlibrary_name: {name: &name fairseq}\nx: *name\n---\n",
    ],
)
def test_a_card_that_could_lose_text_is_refused(existing):
    with pytest.raises(UsageError, match=r"README\.md"):
        merge_card(existing, OURS)


def test_nested_aliases_are_refused_before_anything_walks_them():
    levels = [f"a{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, 10)]

    with pytest.raises(UsageError, match="expand to over"):
        read_metadata(f"---\na0: &a0 x\n{''.join(levels)}---\n")
