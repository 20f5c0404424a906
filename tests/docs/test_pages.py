import re

import pytest

from tests.docs.pages import PAGES, text_of


def links_in(page):
    """Each local link's file and heading."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page))
    return [((PAGES[page].parent / (to or page)).resolve(), heading) for to, heading in links]


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, heading in links_in(page):
        assert path.exists()
        assert not heading or heading in anchors_of(path)


def test_the_readme_leads_to_every_page():
    linked = {path.name for path, _ in links_in("README.md")}

    assert PAGES.keys() - linked == {"README.md"}


@pytest.mark.parametrize("command", ["inspect", "convert", "verify", "publish"])
def test_every_flag_is_documented(cli, command):
    flags = set(re.findall(r"--[a-z][a-z0-9-]+", cli(command, "--help").stdout)) - {"--help"}

    assert "--json" in flags
    assert [flag for flag in flags if flag not in text_of("commands.md")] == []
