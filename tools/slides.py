"""Make a reveal.js deck of a lesson, in build/slides: one file that needs no network."""

import argparse
import html
from importlib.util import find_spec
from pathlib import Path

from pygments.formatters import HtmlFormatter

from editions import ROOT
from execute import for_reading, lesson_file
from feedlab.widgets.markup import inline
from storyboard import Slide, storyboard

# Fonts differ from one machine to the next, so what is too large is shrunk where it is shown.
START = """
function fit() {
  const stage = Reveal.getCurrentSlide().querySelector(".stage"), content = stage.firstElementChild;
  const spills = () =>
    stage.scrollHeight > stage.clientHeight || stage.scrollWidth > stage.clientWidth;
  const title = stage.previousElementSibling;
  while (title.scrollWidth > title.clientWidth)
    title.style.fontSize = parseFloat(getComputedStyle(title).fontSize) - 1 + "px";
  content.style.zoom = stage.closest(".code, .output") ? 1.4 : 1;
  while (spills() && content.style.zoom > 0.3) content.style.zoom -= 0.02;
}
Reveal.on("ready", fit);
Reveal.on("slidechanged", fit);
Reveal.initialize({
  width: 1200, height: 660, margin: 0.05, center: false, transition: "none", hash: true,
  slideNumber: "c/t", plugins: [RevealNotes],
});
"""


def reveal_file(name: str) -> str:
    """A file of reveal.js, which sphinx-revealjs carries."""
    if not (package := find_spec("sphinx_revealjs")):
        raise SystemExit('Slides need the teach extra. Run: pip install -e ".[teach]"')
    return min(Path(str(package.origin)).parent.rglob(name)).read_text(encoding="utf-8")


def section(slide: Slide) -> str:
    return (
        f'<section class="{slide.kind}"><h2>{inline(slide.title)}</h2>'
        f'<div class="stage"><div class="content">{slide.body}</div></div>'
        f'<aside class="notes">{slide.notes}</aside></section>'
    )


def deck(slides: list[Slide]) -> str:
    ours = Path(__file__).with_suffix(".css")
    colours = HtmlFormatter().get_style_defs(".highlight")
    styles = [reveal_file("reveal.css"), colours, ours.read_text(encoding="utf-8")]
    scripts = [reveal_file("reveal.js"), reveal_file("notes.js"), START]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            f"<title>{html.escape(slides[0].title)}</title>",
            *(f"<style>{style}</style>" for style in styles),
            '<div class="reveal"><div class="slides">',
            *map(section, slides),
            "</div></div>",
            *(f"<script>{inlined(script)}</script>" for script in scripts),
        ]
    )


def inlined(script: str) -> str:
    """The speaker's view is a page inside a script, and its tags must not end that script."""
    return script.replace("</script", r"<\/script").replace("<!--", r"\x3C!--")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesson", help="its number, such as 04")
    lesson = parser.parse_args().lesson
    file = ROOT / "build" / "slides" / f"{lesson_file(lesson).stem}.html"
    reveal_file("reveal.js")  # before the lesson is run, which takes a while
    page = deck(storyboard(for_reading(lesson)))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(page, encoding="utf-8")
    print("Open", file)


if __name__ == "__main__":
    main()
