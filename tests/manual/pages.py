"""The manual's Markdown, as the tests need it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PATHS = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@dataclass
class Block:
    place: str  # "docs/ci.md:12"
    language: str
    text: str
    marks: list[str]  # the lines of the "<!-- example ... -->" comments right above it


@dataclass
class Page:
    blocks: list[Block] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)  # inline code
    links: list[str] = field(default_factory=list)
    anchors: set[str] = field(default_factory=set)
    rows: dict[str, list[list[str]]] = field(default_factory=dict)  # of the tables under each heading
    stray_marks: list[str] = field(default_factory=list)  # above no block


def marks_in(html):
    comments = re.findall(r"<!--\s*example\s(.*?)-->", html, re.DOTALL)
    return [line.strip() for comment in comments for line in comment.splitlines() if line.strip()]


def anchors_of(headings):
    """As GitHub makes them."""
    seen = Counter()
    for heading in headings:
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def parse(text, name):
    page, marks, headings = Page(), [], []
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    for index, token in enumerate(tokens):
        if token.type == "html_block":
            marks += marks_in(token.content)
            continue
        if token.type in ("fence", "code_block"):
            page.blocks.append(Block(f"{name}:{token.map[0] + 1}", token.info.strip(), token.content, marks))
        else:
            page.stray_marks += marks
        marks = []
        parts = token.children or []
        page.spans += [part.content for part in parts if part.type == "code_inline"]
        page.links += [link for part in parts if (link := part.attrs.get("href") or part.attrs.get("src"))]
        if index and tokens[index - 1].type == "heading_open":
            headings.append("".join(part.content for part in parts))
        elif token.type == "td_open":
            rows = page.rows.setdefault(headings[-1] if headings else "", [])
            if tokens[index - 1].type == "tr_open":
                rows.append([])
            rows[-1].append(tokens[index + 1].content)
    page.stray_marks += marks
    page.anchors = set(anchors_of(headings))
    return page


@cache
def read(path):
    return parse(path.read_text(encoding="utf-8"), path.relative_to(ROOT))
