import errno
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

import cotlen
from cotlen.analysis import html
from cotlen.errors import CotlenError
from cotlen.plots.report import create_panel, label_axes
from cotlen.stats.calibration import simulate

SPECIAL_CHARACTERS = "<script>alert(1)</script> $\\frac{$ =1+1 模型"


class PageParser(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_a_files_text_stays_text(recwarn):
    table = simulate("round peak at 9", questions=60).with_columns(
        model=pl.lit(SPECIAL_CHARACTERS),
        unit=pl.lit(SPECIAL_CHARACTERS),
        dataset=pl.format("<b>{}", pl.col("question") % 2),
        requested_length="length",
    )
    page = PageParser(
        html.render_report(
            cotlen.analyze(pl.concat([table, table.head(1).with_columns(model=pl.lit("tiny"))])).to_dict()
        )
    )
    assert SPECIAL_CHARACTERS in page.text and "<b>1" in page.text
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    urls = [
        value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")
    ]
    assert all(url.startswith(("data:image/svg+xml", "#")) for url in urls)
    images = [attributes for tag, attributes in page.tags if tag == "img"]
    assert len(images) == 6 + 2 and all(image["alt"] for image in images)
    svg = ElementTree.fromstring(b64decode(images[1]["src"].partition(",")[2]))
    assert SPECIAL_CHARACTERS in "".join(svg.itertext())
    assert not recwarn.list


@pytest.fixture(scope="module")
def small_analysis():
    return cotlen.analyze(simulate("rising", questions=2, samples=1))


def test_a_failed_write_keeps_the_previous_report(small_analysis, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    small_analysis.save_html(path)
    previous_content = path.read_bytes()

    def write_partially(self, text, **options):
        self.write_bytes(text[:100].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", write_partially)
    with pytest.raises(OSError, match="No space"):
        small_analysis.save_html(path)
    assert path.read_bytes() == previous_content
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"<!doctype html><p>Notes on cotlen", b'{"question": 1}\n', b"\xff\xfe"])
@pytest.mark.parametrize("via_symlink", [False, True])
def test_a_foreign_file_is_never_replaced(small_analysis, tmp_path, content, via_symlink):
    path = tmp_path / "report.html"
    if via_symlink:
        path.symlink_to(tmp_path / "samples.jsonl")
    path.write_bytes(content)
    with pytest.raises(CotlenError, match="not a cotlen report"):
        small_analysis.save_html(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_released_report_is_replaced_with_its_permissions(small_analysis, tmp_path, newline):
    path = tmp_path / "report.html"
    header = '<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="cotlen">'
    path.write_text(f"<!doctype html>\n{header}\nstale", newline=newline)
    path.chmod(0o600)
    small_analysis.save_html(path)
    assert "2 questions" in path.read_text() and path.stat().st_mode & 0o777 == 0o600


def test_a_panel_with_nothing_to_label_has_no_legend():
    figure, ax = create_panel()
    label_axes(ax, "Budget", "Accuracy")
    assert not figure.legends
