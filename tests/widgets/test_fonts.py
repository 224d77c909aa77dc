import io
import logging
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image

import feedlab
from feedlab.measuring.timing import Comparison
from feedlab.widgets import fonts

INKED, BLANK = (
    "猫ね새แ",
    "犬い개ม",
)  # how our font draws them. A box would be the same for each pair.


@pytest.fixture
def installed(monkeypatch, caplog):
    """The machine's fonts, as a list that starts empty. matplotlib's cache knows none of them."""
    files = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    monkeypatch.setattr(fonts, "_lent", {})
    yield files
    plt.close("all")
    assert not [r for r in caplog.get_records("call") if r.levelno >= logging.WARNING]


@pytest.fixture(scope="module")
def font(tmp_path_factory):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in [(0, 700), (900, 700), (900, 0)]:
        pen.lineTo(corner)
    pen.closePath()
    glyphs = {
        ".notdef": TTGlyphPen(None).glyph(),
        "ink": pen.glyph(),
        "no": TTGlyphPen(None).glyph(),
    }
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(c): "ink" if c in INKED else "no" for c in INKED + BLANK})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Made Up", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path := tmp_path_factory.mktemp("fonts") / "made-up.ttf")
    return str(path)


def pyplot_bars(label):
    plt.figure()
    plt.bar([label], [1])
    plt.title(label, weight="bold")
    plt.savefig(file := io.BytesIO(), bbox_inches="tight")
    return file.getvalue()


CHARTS = {
    "titles": lambda label: feedlab.show_images(torch.ones(1, 3, 4, 4), [label]).png,
    "ticks": lambda label: feedlab.timings(Comparison({label: (1.0,)})).view.png,
    "legend": lambda label: feedlab.break_even({label: (1, 1)}).view.png,
    "pyplot": pyplot_bars,
}


def pixels(chart, label):
    with warnings.catch_warnings(record=True) as noise:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", DeprecationWarning)
        png = CHARTS[chart](label)
    assert not noise
    return np.asarray(Image.open(io.BytesIO(png)).convert("L"))


@pytest.mark.parametrize("chart", CHARTS)
def test_a_font_is_used_as_soon_as_it_is_installed_and_asked_for_until_then(
    chart, installed, font, tmp_path
):
    lacking = pixels(chart, INKED)
    (tmp_path / "broken.ttf").write_text("not a font")
    installed += [str(tmp_path / "broken.ttf"), font]
    inked, blank = pixels(chart, INKED), pixels(chart, BLANK)
    assert (inked < 50).sum() > (blank < 50).sum() + 200
    assert len(lacking) > len(inked) + 20  # two lines of advice


@pytest.mark.parametrize(
    ("label", "packages"),
    [
        ("猫", "fonts-noto-cjk"),
        ("ねこ 새", "fonts-noto-cjk"),
        ("猫 แมว", "fonts-noto-cjk fonts-noto-core"),
    ],
)
def test_the_advice_names_what_to_install(installed, label, packages):
    assert fonts.fit_fonts(plt.title(label).figure).endswith(f"apt install {packages}")


def test_labels_that_the_usual_font_has_start_no_search(installed, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: pytest.fail("It searched."))
    assert fonts.fit_fonts(plt.title("3 µs × кот\né…").figure) == ""


def test_nor_do_labels_that_matplotlib_draws_from_a_list_of_families(installed, font, monkeypatch):
    font_manager.fontManager.addfont(font)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: pytest.fail("It searched."))
    with plt.rc_context({"font.family": ["DejaVu Sans", "Made Up"]}):
        inked, blank = pixels("titles", INKED), pixels("titles", BLANK)
    assert (inked < 50).sum() > (blank < 50).sum() + 200


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a b", "a b"),
        ("猫猫猫猫", "猫猫猫\n猫"),
        ("猫" * 9, "猫猫猫\n猫猫猫…"),
        ("a_very_long_name", "a_very\n_long…"),
    ],
)
def test_long_labels_wrap_by_their_width(text, lines):
    assert fonts.wrap(text, 6) == lines
