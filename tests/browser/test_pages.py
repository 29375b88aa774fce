"""The pages of `tfrio show` in a real browser. `make test-browser` runs these."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfrio
from support import corpus, hostile
from support.browser import chromium
from support.command import in_process
from support.pictures import photo


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Opens a file, and checks that it asked for nothing else and raised nothing."""
    monkeypatch.chdir(tmp_path)

    def visit(name, **options):
        page, events = browser.new_page(offline=True, **options), []
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(url := (tmp_path / name).as_uri())
        assert events == [url]
        return page

    return visit


@pytest.mark.parametrize("short", [False, True])
def test_hostile_keys_and_values_are_only_text(visit, short):
    path = hostile.write("<i>")
    in_process("show", path, "--output", "page.html")
    if short:  # This has no security policy to fall back on.
        fragment = tfrio.RecordReader(path)._repr_html_()
        Path("page.html").write_text(f"<!doctype html><meta charset=utf-8>{fragment}")
    page = visit("page.html")
    assert page.evaluate("window.hit") is None
    assert page.locator("script, link, img, i").count() == 0
    assert set(hostile.TEXTS) <= set(page.locator("#keys tbody th").all_inner_texts())
    assert page.locator("h1").inner_text() == path


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_page_follows_the_colour_scheme_and_fits_a_phone(visit, scheme):
    with tfrio.ExampleWriter("data") as writer:
        writer.write({"k" * 500: "v" * 500, "frames": [photo(300, 900)] * 20})
    in_process("show", "data")
    page = visit("tfrio.html", color_scheme=scheme, viewport={"width": 400, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert page.evaluate("[...document.images].map(i => i.naturalWidth)") == [128] * 8
    levels = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("L"))
    assert (np.median(levels) < 64) == (scheme == "dark") and np.ptp(levels) > 200


@pytest.mark.parametrize("name", corpus.names())
def test_real_files(visit, name):
    in_process("show", corpus.path(name))
    page = visit("tfrio.html")
    assert page.locator(".record").count() == min(corpus.expected()[name]["records"], 8)
    assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0)")
