"""Make reveal.js slides of a lesson, with outputs and without answers, in build/slides."""

import argparse
import re

import nbformat
from nbconvert import SlidesExporter

from editions import ROOT
from execute import for_reading, lesson_file

LINES = 24  # about what a slide holds
STYLE = """<style>
.reveal { --jp-content-font-size1: 19px; --jp-code-font-size: 14px; }
.reveal .jp-OutputArea-output { font-size: 16px; }
.reveal .jp-OutputArea-output pre { font-size: 14px; }
.reveal section.present { max-height: 100%; overflow-y: auto; }
</style></head>"""


def height(cell: nbformat.NotebookNode) -> float:
    """In lines, roughly."""
    lines = re.sub(r"(?s)<details>.*?</details>", "", cell.source).count("\n") + 2.0
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        text = output.get("text") or data.get("text/plain", "")
        lines += 14 if "image/png" in data else text.count("\n") + 2
    return lines * (1.3 if cell.cell_type == "markdown" else 0.85)


def as_slides(lesson: str) -> nbformat.NotebookNode:
    """A new slide at each heading and when one is full. A quiz's answer is never on its slide."""
    notebook, cells, used = for_reading(lesson), [], 0.0
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            sections = re.split(r"\n\n(?=#+ )", cell.source)
            cells += [nbformat.v4.new_markdown_cell(section) for section in sections]
        else:
            cells.append(cell)
    for cell in cells:
        heading = cell.cell_type == "markdown" and cell.source.startswith("#")
        is_new = heading or used + height(cell) > LINES
        cell.metadata["slideshow"] = {"slide_type": "slide" if is_new else "-"}
        used = height(cell) + (0 if is_new else used)
        if cell.source.startswith("quiz("):
            cell.metadata["transient"] = {"remove_source": True}
            used = LINES
        cell.metadata.pop("answer", None)
    notebook.cells = cells
    return notebook


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesson", help="its number, such as 04")
    lesson = parser.parse_args().lesson
    file = ROOT / "build" / "slides" / f"{lesson_file(lesson).stem}.html"
    exporter = SlidesExporter(
        exclude_input_prompt=True, exclude_output_prompt=True, reveal_number="c/t"
    )
    page, _ = exporter.from_notebook_node(as_slides(lesson), {"metadata": {"name": file.stem}})
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(page.replace("</head>", STYLE, 1), encoding="utf-8")
    print("Open", file)


if __name__ == "__main__":
    main()
