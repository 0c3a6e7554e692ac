"""The tutorial runs as printed, the manual's links lead somewhere, and its limits are ours."""

import re

import pytest

from tests.manual import FENCED, PAGES, ROOT, assert_shows, blocks, commands, run_python
from xgb2sql.sql.syntax.dialect import load_dialect


def test_the_tutorial(cli, capsys):
    """A block of text shows what the block before it prints."""
    names, printed = {"__name__": "__main__"}, ""
    for language, text in blocks(ROOT / "docs/tutorial.md", "python", "sh", "text"):
        if language == "python":
            run_python(text, names)
            printed = capsys.readouterr().out
        elif language == "sh":
            results = [cli(*arguments) for arguments in commands(text)]
            printed = "".join(result.output for result in results)
            assert {result.exit_code for result in results} == {0}, printed
        else:
            assert_shows(text, printed)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each link that stays within the project."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_resolves():
    broken = [
        (page.name, path.name, anchor)
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_every_page_is_linked_from_another():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}
    assert {page.resolve() for page in PAGES} <= linked


def test_the_pages_that_the_source_names_exist():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("xgb2sql/**/*.py"))
    named = {ROOT / name for name in re.findall(r"(?<!/)docs/[\w/-]+\.md", source)}
    assert named
    assert named <= set(PAGES)


@pytest.mark.parametrize("path", sorted(ROOT.glob("dialects/*.toml")), ids=lambda path: path.stem)
def test_a_warehouses_page_gives_its_limits(path):
    dialect, page = load_dialect(path.stem), ROOT / f"docs/warehouses/{path.stem}.md"
    found = re.findall(r"A (statement|query|name) may have ([\d,]+)", prose(page))
    limits = {
        "statement": dialect.max_query_bytes,
        "query": dialect.max_columns,
        "name": dialect.max_name_bytes,
    }
    assert dict(found) == {what: f"{limit:,}" for what, limit in limits.items() if limit}
    assert ("Explanations](../explanations.md) are refused" in prose(page)) == (not dialect.row_key)
