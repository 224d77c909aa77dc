import itertools

import pytest
from matplotlib.figure import Figure

import feedlab
from feedlab.widgets.diagrams import MECHANISMS, STAGES

ALL = [(name, ()) for name in ["pipeline", *MECHANISMS]] + [("pipeline", list(STAGES))]


@pytest.mark.parametrize(("name", "here"), ALL)
def test_words_stay_on_the_page_and_apart(name, here, monkeypatch):
    figures, draw = [], Figure.draw
    monkeypatch.setattr(Figure, "draw", lambda self, on: figures.append(self) or draw(self, on))
    feedlab.diagram(name, here=here)
    page = figures[-1].bbox
    words = [text for text in figures[-1].axes[0].texts if text.get_text()]
    for text in words:
        assert page.count_contains(text.get_window_extent().corners()) == 4, text
    for one, other in itertools.combinations(words, 2):
        assert not one.get_window_extent().overlaps(other.get_window_extent()), (one, other)


@pytest.mark.parametrize(("name", "here"), ALL)
def test_a_diagram_has_alt_text_and_needs_no_other_file(name, here):
    page = feedlab.diagram(name, here=here)._repr_mimebundle_()["text/html"]
    assert page.startswith('<img src="data:image/png')
    assert len(page.split('alt="')[1].split('"')[0].split()) > 8


def test_the_marked_stages_are_drawn_and_described():
    one, other = (feedlab.diagram("pipeline", here=[stage]) for stage in ("read", "collate"))
    assert one.png != other.png
    assert "here: read." in one.description


@pytest.mark.parametrize(
    ("name", "here", "message"),
    [("queue", (), "workers"), ("ranks", ["read"], "alone"), ("pipeline", "read", "a list of")],
)
def test_a_wrong_name_lists_the_right_ones(name, here, message):
    with pytest.raises(ValueError, match=message):
        feedlab.diagram(name, here=here)
