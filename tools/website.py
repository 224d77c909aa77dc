"""Build a searchable static site of the executed lessons and the manual, in build/site."""

import argparse
import html
import json
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import nbformat

from editions import ROOT, SOURCES
from execute import for_reading
from feedlab.exercises.challenges.score import RECORD

SITE = ROOT / "build" / "site"
SETTINGS = """
project = html_title = "Feed the GPU"
extensions = ["myst_nb"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]
nb_execution_mode = "off"
nb_code_prompt_show, nb_code_prompt_hide = "Show the solution", "Hide the solution"
html_static_path, html_css_files = ["_static"], ["site.css"]
html_js_files = ["errors.js"]
"""
STYLE = """
article details { margin: .4em 0 }
.cell pre { white-space: pre-wrap; overflow-wrap: anywhere }
.content { width: 54em; min-width: 0 }
.main { min-width: 0 }
"""
PAGES = {
    "Set it up": ["setup"],
    "Look it up": [
        "decisions", "recipes", "errors", "glossary", "own-data", "diagnose", "feedlab",
        "performance",
    ],
    "Teach it": ["teaching", "authoring"],
}  # fmt: skip


def lesson_page(lesson: str) -> nbformat.NotebookNode:
    notebook, cells = for_reading(lesson), []
    for cell in notebook.cells:
        cells.append(cell)
        if answer := cell.metadata.pop("answer", None):
            cells.append(nbformat.v4.new_code_cell(answer, metadata={"tags": ["hide-cell"]}))
        if cell.source.startswith("quiz("):
            cell.metadata["tags"] = ["remove-input"]
        for output in cell.get("outputs", ()):
            output.get("data", {}).pop(RECORD, None)  # only grading reads it
            if "text/html" in output.get("data", {}):
                output.data.pop("image/png", None)  # the HTML has the caption and the player too
    notebook.cells = cells
    notebook.metadata.language_info.pygments_lexer = "ipython3"
    return notebook


def contents(caption: str, pages: list[str]) -> str:
    return "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```\n"])


def write_sources(folder: Path) -> None:
    """The checkout's layout, so that every link between the files holds."""
    shutil.copytree(ROOT / "docs", folder / "docs")
    for name in ("data", "notebooks", "_static"):
        (folder / name).mkdir()
    for name in ("CHANGELOG.md", "LICENSE", "data/CREDITS.md", "data/sky-credits.csv"):
        shutil.copy(ROOT / name, folder / name)
    for source in SOURCES:
        nbformat.write(lesson_page(source.name[:2]), folder / "notebooks" / f"{source.stem}.ipynb")
    home = (ROOT / "README.md").read_text(encoding="utf-8")
    home = re.sub(r"\[([^]]+)\]\(notebooks/solutions\)", r"`\1`, and folded on these pages", home)
    home += contents("Lessons", [f"notebooks/{source.stem}" for source in SOURCES])
    home += "".join(contents(title, [f"docs/{n}" for n in names]) for title, names in PAGES.items())
    home += contents("About", ["CHANGELOG", "data/CREDITS"])
    for name, text in [("index.md", home), ("conf.py", SETTINGS), ("_static/site.css", STYLE)]:
        (folder / name).write_text(text, encoding="utf-8")


def pattern_of(message: str) -> str:
    """`…` stands for anything, and any number for another."""
    parts = (re.sub(r"[^\w\s]", r"\\\g<0>", part.strip()) for part in message.split("…"))
    return re.sub(r"\b\d+\b", r"\\d+", ".*".join(parts))


def write_error_search(site: Path) -> None:
    """From the built page, since only that has the anchors."""

    def plain(markup: str) -> str:
        return html.unescape(re.sub("<[^>]+>", "", markup))

    page, entries = (site / "docs/errors.html").read_text(encoding="utf-8"), []
    for heading, anchor in re.findall(r'<h3>(.*?)<a class="headerlink" href="#([^"]+)"', page):
        messages = [plain(code) for code in re.findall("<code.*?</code>", heading)]
        patterns = [pattern_of(message) for message in messages if " " in message]
        entries.append({"anchor": anchor, "heading": plain(heading), "patterns": patterns})
    script = Path(__file__).with_name("error_search.js").read_text(encoding="utf-8")
    (site / "_static/errors.js").write_text(
        f"const ERRORS = {json.dumps(entries)};\n{script}", "utf-8"
    )


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not (find_spec("myst_nb") and find_spec("furo")):
        raise SystemExit('The site needs the teach extra. Run: pip install -e ".[teach]"')
    with tempfile.TemporaryDirectory() as folder:
        write_sources(Path(folder, "source"))
        options = ["-q", "--fail-on-warning", "--keep-going", "-d", str(Path(folder, "trees"))]
        sphinx = [sys.executable, "-m", "sphinx", *options, str(Path(folder, "source")), str(SITE)]
        status = subprocess.call(sphinx)  # a broken link is a warning
    if (SITE / "docs/errors.html").exists():
        write_error_search(SITE)
    print("The site has the faults above." if status else f"Open {SITE / 'index.html'}")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
