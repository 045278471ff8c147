"""Links to and between the manual's pages lead somewhere."""

import re

import pytest

from support.tool import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links_in(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose_of(page)) if "://" not in link]


def anchors_in(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_names_a_file_and_a_heading_that_exist(page):
    for link in links_in(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page

        assert target.exists(), link
        assert not anchor or anchor in anchors_in(target), link


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES

    assert {f"docs/{page.name}" for page in manual} <= set(links_in(readme))


@pytest.mark.parametrize("folder", ["tracer", "sanitizer", "viewer", "examples"])
def test_the_source_names_only_pages_that_exist(folder):
    for source in (REPOSITORY / folder).rglob("*.py"):
        for page in re.findall(r"docs/[\w-]+\.md", source.read_text()):
            assert (REPOSITORY / page).exists(), source
