"""What the manual links to or names exists."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pages
import pytest
from pages import ROOT

SOURCE_FOLDERS = ("include", "src", "kernels", "tools", "cmake", "configs", "examples")
NAME = re.compile(r"\b(?:smf|SMF|SMFORGE)_\w+")
PLACEHOLDERS = re.compile(r"/([A-Z-]+(/.*)?)?$")  # as in cases/READER/NAME
PATH = re.compile(rf"(?:{'|'.join(SOURCE_FOLDERS)}|tests|docs|\.ci)/[\w./*-]*(?= |$)")


@cache
def names_in_source():
    files = [ROOT / "CMakeLists.txt", ROOT / "tests/CMakeLists.txt", *ROOT.glob("tests/*/*.[ch]")]
    files += [file for folder in SOURCE_FOLDERS for file in (ROOT / folder).rglob("*") if file.is_file()]
    return {name for file in files for name in NAME.findall(file.read_text("utf-8", "replace"))}


def broken_links(page, path):
    for link in page.links:
        url = urlsplit(link)
        if url.scheme:
            continue
        target = (path.parent / unquote(url.path)).resolve() if url.path else path
        if not target.exists() or (url.fragment and unquote(url.fragment) not in pages.read(target).anchors):
            yield link


def unknown_names(page):
    """A name that ends in _ stands for all that start so."""
    known = names_in_source()
    for span in page.spans:
        for name in NAME.findall(span):
            if name not in known and not (name.endswith("_") and any(k.startswith(name) for k in known)):
                yield name
        if (path := PATH.match(span)) and not any(ROOT.glob(PLACEHOLDERS.sub("", path[0]))):
            yield path[0]


@pytest.mark.parametrize("path", pages.PATHS, ids=lambda path: path.name)
def test_links_names_and_paths_lead_somewhere(path):
    page = pages.read(path)
    assert [*broken_links(page, path), *unknown_names(page)] == []


def test_the_readme_leads_to_every_page():
    linked = {urlsplit(link).path for link in pages.read(pages.PATHS[0]).links}
    assert {str(path.relative_to(pages.ROOT)) for path in pages.PATHS[1:]} - linked == set()


def test_wrong_references_are_found():
    text = "[a](absent.md) [b](ci.md#absent) [c](ci.md#a-recipe) "
    text += "`smf_gemm` `smf_gemn()` `src/base` `src/absent.c`"
    page = pages.parse(text, "page")
    assert list(broken_links(page, ROOT / "docs/ci.md")) == ["absent.md", "ci.md#absent"]
    assert list(unknown_names(page)) == ["smf_gemn", "src/absent.c"]
