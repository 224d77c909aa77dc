"""What goes on which slide, for small made-up lessons. test_teaching.py opens the real decks."""

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from storyboard import MOST_ROWS, MOST_WIDE, storyboard

LEAD_IN = "Three things follow:"


def slides_of(*cells):
    cells = [new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    return storyboard(new_notebook(cells=[new_code_cell("set_up()"), *cells]))


@pytest.mark.parametrize("heading", ["# Lesson", "## Section"])
@pytest.mark.parametrize("block", ["- one\n- two", "1. one\n2. two", "```text\none\n```"])
def test_a_lead_in_is_shown_above_what_it_introduces(heading, block):
    (slide,) = [s for s in slides_of(f"{heading}\n\nFar.\n\n{LEAD_IN}\n\n{block}") if s.body]
    assert 0 <= slide.body.find(LEAD_IN) < slide.body.find("one")
    assert "Far." not in slide.body


def test_each_page_of_a_table_has_the_lead_in():
    table = "| a |\n|---|" + "\n| 1 |" * (MOST_ROWS + 1)
    slides = slides_of(f"## Section\n\n{LEAD_IN}\n\n{table}")
    assert [LEAD_IN in slide.body for slide in slides] == [True, True]


@pytest.mark.parametrize("gap", [" Text.\n", "\n", "\n\n"])
def test_the_limits_share_a_slide_with_their_heading(gap):
    _, limits = slides_of(f"## Remember\n\n- this\n\n**When this does not hold.**{gap}- one")
    assert "does not hold" in limits.body and "<li>one" in limits.body


@pytest.mark.parametrize("between", ["## Another", new_code_cell("run()"), "- other"])
def test_only_the_paragraph_just_before_is_a_lead_in(between):
    assert LEAD_IN not in slides_of("## Section", LEAD_IN, between, "- one")[-1].body


def test_long_output_wraps_between_words_and_keeps_its_indent():
    line = "  " + " ".join(f"-{n}.2345e-06," for n in range(30))
    cell = new_code_cell("run()", outputs=[new_output("stream", text=f"{line}\n\nend")])
    shown = slides_of(cell)[0].body.partition('"output">')[2].removesuffix("</pre>")
    assert shown.split() == [*line.split(), "end"]
    assert max(map(len, shown.splitlines())) <= MOST_WIDE
    assert shown.startswith("  -0.") and shown.endswith("\n\nend\n")


def test_an_exercises_title_ends_with_its_answer():
    slides = slides_of(
        "## Section\n\nText.\n\n### Exercise 1: add\n\nAdd them.",
        new_code_cell("given = 1"),
        new_code_cell("def add(): ...", metadata={"answer": "def add(): return 2"}),
        new_code_cell("run()"),
        "- one",
    )
    assert [slide.title for slide in slides[1:]] == ["Exercise 1: add"] * 3 + ["Section"] * 2
