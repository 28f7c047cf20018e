"""Every relative link in the README and in docs/ leads to a file, and to a heading that it has."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, blocks_in

_CODE = re.compile(r"(`+).+?\1")
_HEADING = re.compile(r"^#{1,6} +(.+?) *$", re.MULTILINE)
_INLINE_LINK = re.compile(r"\]\(([^\s)]+)[^)]*\)")
_LINK_DEFINITION = re.compile(r"^\[[^\]]+\]: +(\S+)", re.MULTILINE)


def prose_of(file):
    """Without its fenced blocks, where `# comment` is no heading and `a[0](b)` no link."""
    text = file.read_text("utf-8")
    lines = text.splitlines()
    for block in blocks_in(file.name, text):
        for number in range(block.text.count("\n") + 1):
            lines[block.line - 1 + number] = ""
    return "\n".join(lines)


def anchors_of(file):
    """As GitHub makes them: a repeated heading gets -1, -2 and so on."""
    titles = (_INLINE_LINK.sub("", title) for title in _HEADING.findall(prose_of(file)))
    slugs = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def broken_links(file):
    prose, broken = _CODE.sub("", prose_of(file)), []
    for link in (*_INLINE_LINK.findall(prose), *_LINK_DEFINITION.findall(prose)):
        scheme, host, path, _, anchor = urlsplit(link)
        if scheme or host:
            continue
        target = file.parent / unquote(path) if path else file
        needs_heading = anchor and target.suffix == ".md"
        if not target.exists() or (needs_heading and unquote(anchor) not in anchors_of(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "page", [*PAGES, "CHANGELOG.md", "CONTRIBUTING.md", "benchmarks/README.md"]
)
def test_every_link_resolves(page):
    assert broken_links(ROOT / page) == []


def test_the_readme_links_to_every_page():
    linked = {urlsplit(link).path for link in _INLINE_LINK.findall(prose_of(ROOT / "README.md"))}
    assert set(PAGES) - linked == {"README.md"}


def test_missing_files_and_headings_are_found(tmp_path):
    (tmp_path / "other.md").write_text("# MLlib's `LDA`\n## Use\n## Use\n```sh\n# comment\n```\n")
    (tmp_path / "page.md").write_text(
        "# Top\n"
        "[a](other.md#mllibs-lda) [b](other.md#use-1) [c](#top) [d](https://example.org/none)\n"
        "`code[0](none)`\n```python\ncode[0](none)\n```\n"
        "![e](none.png) [`f`](other.md#comment) [g\nh](#none)\n\n[i]: none.md\n"
    )
    assert broken_links(tmp_path / "page.md") == [
        "none.png",
        "other.md#comment",
        "#none",
        "none.md",
    ]
