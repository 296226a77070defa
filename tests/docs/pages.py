"""The Markdown of the README and the manual, in the pieces that can be checked."""

import re
import shlex
from functools import cache

import pytest
from markdown_it import MarkdownIt

from tests.support.processes import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES)


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def _inline(page, *kinds):
    return [child for token in _tokens(page) for child in token.children or () if child.type in kinds]


def blocks(page, *languages):
    return [(one.info, one.content) for one in _tokens(page) if one.type == "fence" and one.info in languages]


def spans(page):
    return [one.content for one in _inline(page, "code_inline")]


def links(page):
    return [one.attrs.get("href") or one.attrs["src"] for one in _inline(page, "link_open", "image")]


def anchors(page):
    tokens = _tokens(page)
    headings = [tokens[at + 1].content for at, one in enumerate(tokens) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def lines(script):
    return script.replace("\\\n", " ").splitlines()


def commands(page):
    """The words of each simple command, in shell blocks and in running text."""
    for line in [*(line for _, script in blocks(page, "sh") for line in lines(script)), *spans(page)]:
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split, command = True, []
        try:
            found = list(words)
        except ValueError:  # an odd quote: not a command
            continue
        for word in [*found, ";"]:
            if not set(word) <= set("();|&"):
                command.append(word)
            elif command:
                yield command
                command = []
