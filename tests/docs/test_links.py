"""Every relative link in the README and the docs leads to a file, and to a heading in it."""

import re

from tests.docs.pages import DOCS, REPOSITORY

README = REPOSITORY / "README.md"
PAGES = sorted([*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")])


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(path):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(path):
    """Yield the file and the anchor, which may be empty, of each relative link."""
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(path)):
        yield (path.parent / file if file else path).resolve(), anchor


def broken_links(path):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links(path)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


def test_every_link_resolves():
    assert {str(path): broken for path in PAGES if (broken := broken_links(path))} == {}


def test_readme_links_to_every_page():
    linked = {file for file, _ in links(README)}
    assert {path.resolve() for path in DOCS.rglob("*.md")} - linked == set()


def test_missing_file_and_missing_heading_are_found(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("# The `--flag`\n[a](#the---flag) [b](#other) [c](gone.md) [d](https://a.test)")
    assert broken_links(path) == ["page.md#other", "gone.md#"]
