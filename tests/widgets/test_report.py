import re
from html.parser import HTMLParser

import pytest
import torch
from matplotlib.text import Text

import feedlab
from feedlab.measuring.timing import Comparison
from feedlab.widgets import confusion as confusion_module

LABEL = "<b>$x$</b>"


def text_and_tags(page):
    text, tags, parser = [], set(), HTMLParser()
    parser.handle_data, parser.handle_starttag = text.append, lambda tag, _: tags.add(tag)
    parser.feed(page)
    return "".join(text), tags


def test_a_report_is_self_contained_and_shows_a_label_as_typed(tmp_path):
    sections = {
        LABEL: f"{LABEL} é `a`",
        "table": {LABEL: {LABEL: LABEL}},
        "chart": feedlab.timings(Comparison({LABEL: (1.0, 1.1)})),
        "mistakes": feedlab.confusion([0, 1], [0, 0], [LABEL, "$_$"]),
    }
    feedlab.save_report(tmp_path / "report.html", LABEL, sections)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    text, tags = text_and_tags(page)
    assert text.count(LABEL) == 8
    assert f"{LABEL} é `a`" in text
    assert not tags & {"b", "script", "link"}
    assert re.findall(r'src="(.{14})', page) == ["data:image/png"] * 2


def test_a_report_never_overwrites_and_each_run_gets_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLAB_OUTPUT", str(tmp_path))
    first, second = (feedlab.setup().new_folder("run") for _ in range(2))
    assert (first.name, second.name) == ("run-1", "run-2")
    (first / "report.html").write_text("mine")
    with pytest.raises(FileExistsError, match="Choose another name"):
        feedlab.save_report(first / "report.html", "title", {})
    assert (first / "report.html").read_text() == "mine"


def test_confusion_counts_and_draws_names_as_typed(monkeypatch):
    figures = []
    monkeypatch.setattr(confusion_module, "to_png", figures.append)
    view = feedlab.confusion(torch.tensor([0, 0, 1]), [0, 1, 1], [LABEL, "other"])
    assert figures[0].axes[0].images[0].get_array().tolist() == [[1, 1], [0, 1]]
    named = [text for text in figures[0].findobj(Text) if text.get_text() == LABEL]
    assert named
    assert not any(text.get_parse_math() for text in named)
    assert view.caption.startswith("2 of 3")
    assert view.caption.endswith(f"mistake: {LABEL} taken for other, in 1 of its 2 samples.")
    assert (
        "20 classes with the most" in feedlab.confusion([0], [29], [*map(str, range(30))]).caption
    )
    with pytest.raises(ValueError, match="from 0 to 1"):
        feedlab.confusion([-1], [0], ["a", "b"])
